#!/bin/bash
# One moecheck run, split over a Slurm job array with a GPU for each task:
#
#     sbatch slurm-array.sh FOLDER ARGUMENT...
#
# The arguments are those of `moecheck run`. Each task writes FOLDER/shard-N, so FOLDER must be on shared storage.
# If tasks were stopped, submit the whole array again: each goes on where it left off. Finished tasks are checked
# again, and one whose kernel has changed exits 2, so give each build a FOLDER of its own.
#SBATCH --job-name=moecheck
#SBATCH --array=1-4
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --time=1:00:00
set -euo pipefail

folder=${1:?usage: sbatch slurm-array.sh FOLDER ARGUMENT...}
shift
shard=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN + 1))
exec moecheck run "$@" --shard "$shard/$SLURM_ARRAY_TASK_COUNT" --out "$folder/shard-$shard" --resume
