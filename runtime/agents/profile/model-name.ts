import { A2AConfigError } from '../../../machines/protocol/errors.js';
import type { ModelProfile, SdkModel } from './profile.js';

export const MODEL_FORMS = 'openai:NAME, anthropic:NAME, google:NAME, openai-compatible:NAME';

/** The profile's own model, or else the default, which `--model` sets too. */
export function modelFor(profile: ModelProfile): string | SdkModel {
  const model = profile.model ?? process.env.TROUPE_MODEL?.trim();
  if (model) return model;
  throw new A2AConfigError(
    `it has no model; give one of ${MODEL_FORMS} in the profile, with --model or in TROUPE_MODEL`,
  );
}

export function nameOf(model: string | SdkModel): string {
  return typeof model === 'string' ? model : `${model.provider}:${model.modelId}`;
}
