/** What a caller may ask about their own data, beyond A2A, and the role `admin` about anyone's. */
import { propertyOf } from '../../machines/protocol/errors.js';
import { invalidParams } from '../../machines/protocol/protocol-error.js';
import type { Erased } from '../../storage/records.js';
import type { UsageQuery } from '../../storage/usage.js';
import { isObject } from '../json.js';
import type { Services } from '../services/services.js';
import type { Identity } from './caller.js';
import { type ErasurePlan, type ErasureTarget, planErasure, targetOf } from './erasure-plan.js';
import type { Erasure } from './erasure.js';
import { demandRole, holds } from './roles.js';
import { parserOf } from './shape.js';
import { listUsage, type UsageReport } from './usage.js';

const ADMIN = 'admin';

export interface EraseRequest extends Partial<ErasureTarget> {
  /** In place of the others: all that is the caller's own. */
  all?: boolean;
  /** Only says what would go. */
  dryRun?: boolean;
}

export type EraseResponse = ErasureTarget & Erased & Partial<ErasurePlan>;

const text = { type: 'string' } as const;

const parseUsageQuery = parserOf<UsageQuery>({
  type: 'object',
  properties: { principal: text, since: text, until: text },
});

function switchOf(field: string, value: unknown = false): boolean {
  if (typeof value === 'boolean') return value;
  throw invalidParams(field, 'must be true or false');
}

export class OwnData {
  readonly #services: Services;
  readonly #erasure: Erasure;

  constructor(services: Services, erasure: Erasure) {
    this.#services = services;
    this.#erasure = erasure;
  }

  /**
   * A refusal follows from the caller and the principal alone, so it says nothing of what is stored.
   * The request is not read as A2A's are, which pass over what is unknown or empty.
   */
  async erase(caller: Identity, request: unknown): Promise<EraseResponse> {
    if (!isObject(request)) throw invalidParams('params', 'must be an object');
    const { all, dryRun, tenant: _, ...named } = request;
    const isDryRun = switchOf('dryRun', dryRun);
    if (switchOf('all', all) === Object.keys(named).length > 0) {
      throw invalidParams('params', 'must have principal, contextId or taskId, or else all: true');
    }
    const target = targetOf({ principal: await this.#ownerFor(caller, named), ...named });
    if (target.principal !== caller.principal) demandRole(caller, ADMIN, "erasing another's data");
    const plan = await planErasure(this.#services.store, target);
    if (isDryRun) return { ...target, ...plan };
    const erased = await this.#erasure.erase(target, caller.principal);
    return { ...target, ...erased, keptContextId: plan.keptContextId };
  }

  async usage(caller: Identity, request: unknown): Promise<UsageReport> {
    const { store, clock } = this.#services;
    const everyone = holds(caller, ADMIN) ? undefined : caller.principal;
    const { principal = everyone, ...days } = parseUsageQuery(request);
    if (principal !== caller.principal) demandRole(caller, ADMIN, "listing another's usage");
    return listUsage(store, { principal, ...days }, clock.now());
  }

  /** An admin need not know whose a task is. */
  async #ownerFor(caller: Identity, named: object): Promise<string> {
    const taskId = propertyOf(named, 'taskId');
    if (typeof taskId !== 'string' || !holds(caller, ADMIN)) return caller.principal;
    return ((await this.#services.store.tasks.get(taskId)) ?? caller).principal;
  }
}
