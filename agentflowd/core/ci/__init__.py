"""Gates: tasks that GitHub's workflows prove.

- A pass counts for one exact commit. A missing, doubled or unreadable run proves nothing.
- A red gate gets one repair and a successor, and its failure stays on record.
- Nothing is pushed or merged without its permission.
"""
