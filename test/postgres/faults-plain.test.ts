import { describe } from 'vitest';
import { faultRounds } from './faults/rounds.js';

describe('three replicas of a plain agent', () => {
  faultRounds('plain');
});
