import { dirname, resolve } from 'node:path';
import { closest } from 'fastest-levenshtein';
import { z } from 'zod';
import { A2AConfigError, messageOf, propertyOf, quote } from '../../machines/protocol/errors.js';
import type {
  CodingProfile,
  McpServer,
  ModelProfile,
  Profile,
  RemoteProfile,
} from '../agents/profile/profile.js';
import type { AnyTool } from '../agents/profile/tool.js';
import { isObject, snakeCase } from '../json.js';
import { fields, Mistake, parse, type Path } from '../agents/profile/schema/fields.js';
import { type Dialect, profileSchema } from '../agents/profile/schema/schema.js';
import { pickEntry } from './entry.js';
import { checkIsFile, exportsOf, importFile } from './import-file.js';
import { ProfileSource } from './profile-source.js';

/** A profile as a file has it: its tools are a path, and its subagents are names. */
type Written = Partial<
  Omit<ModelProfile & CodingProfile & RemoteProfile, 'tools' | 'subagents'> & {
    tools: string;
    subagents: string[];
  }
>;

const FILE: Dialect = {
  spell: snakeCase,
  tools: z.string('must be the path of a module, such as ./tools.ts'),
  subagents: z.array(z.string()),
};

const fileSchema = fields(snakeCase, {
  profiles: z.record(z.string(), profileSchema(FILE)),
  export: z
    .array(z.string(), 'must list the profiles that can be served, such as [researcher]')
    .min(1, 'must name a profile'),
});

/** Half a tool counts, so that its other half is missed and not the tool. */
function looksLikeTool(value: unknown): value is AnyTool {
  return isObject(value) && ('execute' in value || 'inputSchema' in value);
}

function mapValues<From, To>(
  from: Record<string, From>,
  to: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(from).map(([key, value]) => [key, to(value, key)]));
}

/** A YAML or JSON file of profiles. Every path in it is relative to its folder. */
export class ProfileFile {
  readonly exported: Map<string, Written>;
  readonly #file: string;
  readonly #source: ProfileSource;
  readonly #folder: string;
  readonly #written: Map<string, Written>;
  readonly #loaded = new Map<string, Profile>();

  /** Checks the whole file, and runs none of its code. */
  constructor(file: string) {
    this.#file = file;
    this.#source = new ProfileSource(file);
    this.#folder = dirname(resolve(file));
    try {
      type Contents = { profiles: Record<string, Written>; export: string[] };
      const contents = parse<Contents>(fileSchema, this.#source.value ?? {}, snakeCase);
      this.#written = new Map(Object.entries(contents.profiles));
      this.exported = new Map(
        contents.export.map((name, at) => [name, this.#named(name, ['export', at])]),
      );
      const checked = new Set<string>();
      for (const name of this.#written.keys()) this.#checkSubagents(name, [], checked);
    } catch (error) {
      throw error instanceof Mistake ? this.#source.error(error.path, error.message) : error;
    }
  }

  /** The name of the profile to serve. `option` is how the caller spells the choice. */
  entryFor(wanted: string | undefined, option?: string): string {
    const file = this.#file;
    if (wanted !== undefined && this.#written.has(wanted) && !this.exported.has(wanted)) {
      throw new A2AConfigError(`${file} does not export ${wanted}; add it to export to serve it`);
    }
    return pickEntry(file, this.exported, wanted, option)[0];
  }

  /** Loads a profile's tools, and those of its subagents. */
  async load(name: string): Promise<Profile> {
    const known = this.#loaded.get(name);
    if (known) return known;
    const { tools, subagents, mcp, acp, a2a, ...plain } = this.#named(name, []);
    const children: Record<string, Profile> = {};
    for (const child of subagents ?? []) children[child] = await this.load(child);
    const profile = {
      kind: 'profile',
      name,
      ...plain,
      ...(subagents && { subagents: children }),
      ...(tools !== undefined && {
        tools: await this.#toolsIn(tools, ['profiles', name, 'tools']),
      }),
      ...(mcp && {
        mcp: mapValues(mcp, (server) =>
          this.#located({ ...(server.command && { cwd: '.' }), ...server }),
        ),
      }),
      ...(acp && { acp: this.#located(acp) }),
      ...(a2a && { a2a: this.#withFilesLocated(a2a) }),
    } as Profile;
    this.#loaded.set(name, profile);
    return profile;
  }

  /** The tools modules of a profile and of its subagents. */
  modulesOf(name: string): string[] {
    const names = new Set([name]);
    for (const one of names) this.#named(one, []).subagents?.forEach((child) => names.add(child));
    const tools = [...names].flatMap((one) => this.#named(one, []).tools ?? []);
    return [...new Set(tools.map((module) => resolve(this.#folder, module)))];
  }

  #named(name: string, path: Path): Written {
    const written = this.#written.get(name);
    if (written) return written;
    const names = [...this.#written.keys()];
    const hint = names.length > 0 ? `; did you mean ${closest(name, names)}?` : '';
    throw new Mistake(path, `there is no profile called ${quote(name)}${hint}`);
  }

  #checkSubagents(name: string, above: string[], checked: Set<string>): void {
    if (checked.has(name)) return;
    const line = [...above, name];
    for (const [at, child] of (this.#written.get(name)?.subagents ?? []).entries()) {
      const path = ['profiles', name, 'subagents', at];
      this.#named(child, path);
      if (line.includes(child)) {
        const cycle = [...line.slice(line.indexOf(child)), child].join(' -> ');
        throw new Mistake(path, `subagents form a cycle: ${cycle}`);
      }
      this.#checkSubagents(child, line, checked);
    }
    checked.add(name);
  }

  async #toolsIn(module: string, path: Path): Promise<Record<string, AnyTool>> {
    const file = resolve(this.#folder, module);
    try {
      checkIsFile(file, 'tools module');
      const exported = await importFile(file);
      const grouped = propertyOf(exported, 'tools');
      const tools = exportsOf(
        { ...(isObject(grouped) && grouped), ...exported, default: exported.default },
        looksLikeTool,
      );
      if (tools.has('default'))
        throw new Error(`${module} has a tool without a name; export it by name`);
      if (tools.size === 0) {
        throw new Error(
          `${module} exports no tool, which is an object with inputSchema and execute`,
        );
      }
      return Object.fromEntries(tools);
    } catch (error) {
      throw this.#source.error(path, messageOf(error));
    }
  }

  #located<Program extends Pick<McpServer, 'command' | 'cwd'>>(program: Program): Program {
    const { command, cwd } = program;
    return {
      ...program,
      ...(command?.includes('/') && { command: resolve(this.#folder, command) }),
      ...(cwd && { cwd: resolve(this.#folder, cwd) }),
    };
  }

  #withFilesLocated(settings: object): Record<string, unknown> {
    return mapValues({ ...settings }, (value: unknown, key) => {
      if (isObject(value)) return this.#withFilesLocated(value);
      return key.endsWith('File') ? resolve(this.#folder, String(value)) : value;
    });
  }
}
