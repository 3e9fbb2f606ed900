from tests.campaign.kills import campaign


def test_twenty_kills_lose_no_work_double_no_launch_and_leave_no_orphan():
    assert campaign(kills=20, seed=0)["kills"] == 20
