# A model that keeps notes in the folder `notes`, and asks before it writes one.
#
#   troupe serve examples/notebook/profiles.yaml --model anthropic:claude-sonnet-4-5 \
#     --state-dir .troupe/notebook --allow-unauthenticated
#
# For a local model, add `base_url: http://127.0.0.1:11434/v1` below, and give
# `--model openai-compatible:qwen3`.
profiles:
  notebook:
    description: Keeps notes, and answers questions from them
    instructions: Read the notes before you answer. Say so if they do not hold the answer.
    history: true
    tools: ./tools.ts
    approve: [write_note]
export: [notebook]
