/**
 * The remote worker, which only pretends to deploy. It shows the two ways in which a subagent can
 * stop: its question goes to the coordinator's model, and its request for approval to the person.
 */
import { approvalRequest, defineAgent } from 'a2a-troupe';

type Plan = { version?: string; target?: string };

export const worker = defineAgent({
  description: 'Deploys a version to staging or production',
  run(turn) {
    const plan = (turn.memo ?? {}) as Plan;
    if (plan.version && plan.target) {
      if (turn.text !== 'yes') return 'Nothing was deployed.';
      turn.progress(`Rolling out ${plan.version}`);
      return `${plan.version} is live in ${plan.target}.`;
    }
    plan.version ??= /\d+\.\d+\.\d+/.exec(turn.text)?.[0];
    plan.target ??= /staging|production/i.exec(turn.text)?.[0];
    if (!plan.version) return turn.inputRequired('Which version?', plan);
    if (!plan.target) return turn.inputRequired('To staging or production?', plan);
    return turn.inputRequired(approvalRequest('deploy', plan), plan);
  },
});
