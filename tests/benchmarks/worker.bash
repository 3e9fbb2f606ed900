#!/usr/bin/env bash
# A worker that starts no process but its `sleep`, and notes when it begins and when it ends.
# Usage: worker.bash stage=FOLDER [TASK]. It first runs FOLDER/TASK.sh, if there is one.
began=$EPOCHREALTIME stage=${1#stage=} task=$2
if [[ $AGENTFLOW_CONTRACT ]]; then
    read -r contract < "$AGENTFLOW_CONTRACT"
    [[ $contract =~ \"task\":\ *\"([^\"]+) ]] && task=${BASH_REMATCH[1]}
    [[ $contract =~ \"contractDigest\":\ *\"([^\"]+) ]] && digest=${BASH_REMATCH[1]}
fi
echo "$began" > "$stage/$task.began"
echo "$began" > "$task.txt"
[[ -e $stage/$task.sh ]] && . "$stage/$task.sh"
if [[ $AGENTFLOW_INBOX ]]; then
    printf '{"schema": "coding-agent-worker-result/v1", "task": "%s", "contractDigest": "%s",
        "outcome": "completed",
        "acceptance": [{"id": "A1", "status": "passed", "evidence": "Seen"}]}' \
        "$task" "$digest" > "$AGENTFLOW_INBOX/result.json"
fi
echo "$EPOCHREALTIME" > "$stage/$task.ended"
