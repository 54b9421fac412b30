import { describe } from 'vitest';
import { storeContract } from '../storage/contract.js';
import { newDatabase, openStore, promptly } from '../support/database.js';

describe('the store on PostgreSQL', () => {
  storeContract(async ({ now }) => promptly(await openStore(newDatabase(), now)));
});
