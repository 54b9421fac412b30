import { type LanguageModel, wrapLanguageModel } from 'ai';
import type { JsonObject } from '../../../machines/protocol/a2a.js';
import { A2AConfigError, quote } from '../../../machines/protocol/errors.js';
import { duration } from '../../option-kinds.js';
import { outboundFetch } from '../../services/outbound.js';
import type { Secrets } from '../../services/secrets.js';
import { secretIn } from '../variables.js';
import { toolImages } from './model-images.js';
import { MODEL_FORMS, modelFor, nameOf } from './model-name.js';
import { finalTimeouts } from './model-timeouts.js';
import type { ModelProfile } from './profile.js';

const DEFAULT_REQUEST_TIMEOUT = '10m';

export interface Model {
  /** Such as `openai:gpt-5`. */
  name: string;
  model: LanguageModel;
  providerOptions: Record<string, JsonObject>;
}

interface Provider {
  keyVariable?: string;
  open(
    id: string,
    at: { baseURL?: string; apiKey?: string; fetch: typeof fetch },
  ): Promise<LanguageModel>;
}

const PROVIDERS: Record<string, Provider> = {
  openai: {
    keyVariable: 'OPENAI_API_KEY',
    open: async (id, at) => (await import('@ai-sdk/openai')).createOpenAI(at)(id),
  },
  anthropic: {
    keyVariable: 'ANTHROPIC_API_KEY',
    open: async (id, at) => (await import('@ai-sdk/anthropic')).createAnthropic(at)(id),
  },
  google: {
    keyVariable: 'GOOGLE_GENERATIVE_AI_API_KEY',
    open: async (id, at) => (await import('@ai-sdk/google')).createGoogleGenerativeAI(at)(id),
  },
  'openai-compatible': {
    async open(id, { baseURL, ...at }) {
      if (!baseURL) {
        throw new A2AConfigError(
          'an openai-compatible model needs base_url (baseUrl in code), ' +
            'such as http://127.0.0.1:11434/v1',
        );
      }
      const { createOpenAICompatible } = await import('@ai-sdk/openai-compatible');
      const features = { includeUsage: true, supportsStructuredOutputs: true };
      return createOpenAICompatible({ name: 'openaiCompatible', baseURL, ...at, ...features })(id);
    },
  },
};

/**
 * Strict mode refuses most schemas that callers send, and the runtime checks the result anyway.
 * With `store`, the history would hold references to messages that OpenAI keeps only for a while.
 */
const DEFAULT_OPTIONS: Model['providerOptions'] = {
  openai: { strictJsonSchema: false, store: false },
  openaiCompatible: { strictJsonSchema: false },
};

function adapted(model: LanguageModel, timeoutAdvice: string): LanguageModel {
  // The AI SDK has no middleware for a model of its previous version.
  if (typeof model === 'string' || model.specificationVersion !== 'v3') return model;
  return wrapLanguageModel({ model, middleware: [toolImages, finalTimeouts(timeoutAdvice)] });
}

async function open(name: string, profile: ModelProfile, secrets: Secrets): Promise<LanguageModel> {
  const [, prefix = '', id] = /^([^:]+):\s*(.+)$/.exec(name) ?? [];
  const provider = Object.hasOwn(PROVIDERS, prefix) ? PROVIDERS[prefix] : undefined;
  if (!provider || !id)
    throw new A2AConfigError(`the model ${quote(name)} is none of ${MODEL_FORMS}`);
  const variable = profile.apiKeyEnv ?? provider.keyVariable;
  const apiKey = variable && secretIn(variable, `the key for ${name}`, secrets);
  const { requestTimeout = DEFAULT_REQUEST_TIMEOUT } = profile;
  const ms = Math.ceil(Number(duration.fromText(String(requestTimeout))));
  const limit = Number.isFinite(ms) ? ms : 0;
  const fetch = outboundFetch({ headersTimeout: limit, bodyTimeout: limit });
  const model = await provider.open(id, { baseURL: profile.baseUrl, apiKey, fetch });
  return adapted(
    model,
    `to wait longer than ${ms / 1000} s, raise request_timeout (requestTimeout in code)`,
  );
}

/** Finds the profile's model and its key. It sends nothing. */
export async function modelOf(profile: ModelProfile, secrets: Secrets): Promise<Model> {
  const given = modelFor(profile);
  const providerOptions = { ...DEFAULT_OPTIONS };
  for (const [provider, options] of Object.entries(profile.providerOptions ?? {})) {
    providerOptions[provider] = { ...providerOptions[provider], ...options };
  }
  if (typeof given === 'string') {
    return { name: given, model: await open(given, profile, secrets), providerOptions };
  }
  if (profile.baseUrl ?? profile.apiKeyEnv) {
    throw new A2AConfigError('a model object has its own URL and key; drop baseUrl and apiKeyEnv');
  }
  const advice = 'set the timeout in the fetch that its provider is given';
  if (profile.requestTimeout !== undefined) {
    throw new A2AConfigError(`requestTimeout cannot reach a model object; ${advice}`);
  }
  return { name: nameOf(given), model: adapted(given as LanguageModel, advice), providerOptions };
}
