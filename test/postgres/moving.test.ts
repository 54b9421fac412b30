import { describeMoving } from '../storage/moving.js';
import { databaseStore } from '../support/database.js';

describeMoving(databaseStore);
