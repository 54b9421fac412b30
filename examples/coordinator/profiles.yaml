# A local coordinator with a remote worker. Start the worker, then the coordinator:
#
#   export WORKER_TOKEN=$(openssl rand -hex 16)
#   troupe serve examples/coordinator/worker.ts --port 8001 --secret-env WORKER_TOKEN &
#   troupe serve examples/coordinator/profiles.yaml --model anthropic:claude-sonnet-4-5 \
#     --allow-unauthenticated
profiles:
  coordinator:
    description: Plans releases, and has them deployed
    instructions: You cannot deploy anything yourself. Ask the worker, and report what it says.
    history: true
    subagents: [worker]
  worker:
    description: Deploys a version, such as 1.4.2, to staging or production
    a2a:
      endpoint: http://127.0.0.1:8001
      auth: { scheme: bearer, token_env: WORKER_TOKEN }
      task_timeout: 10m
export: [coordinator]
