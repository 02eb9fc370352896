// The types that the modules' comments name. They are for editors and scripts/lint, and are not served.

// What the service sends: api/openapi.yaml has the whole of each.

type Config = Record<string, any>;
type Figures = Record<string, number | null>;

interface Job {
  id: string;
  state: string;
  stage: string | null;
  progress: number;
  inputs: Record<string, string | null>;
  config: Config;
  result: { model: string; version: number | null } | null;
  error: { code: string; detail: string } | null;
  attempts: number;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

interface JobReport {
  size: { source_bytes: number; result_bytes: number };
  latency_ms: { source: number | null; result: number | null } | null;
  measured_on: { cpu: string; device: string; device_name: string | null; threads: number };
  fidelity: { samples: number; held_out: boolean; outputs: Record<string, Figures> } | null;
  budget: { met: boolean; limits: Figures; values: Figures } | null;
  layers: { precision: string }[];
  warnings: string[];
}

interface Name {
  name: string;
  model: string;
  version: number;
}

interface NameHistory extends Name {
  versions: { version: number; model: string; created_at: string }[];
}

interface Page<Item> {
  items: Item[];
  next: string | null;
}

// The console's own.

/** What an element can hold. A string is always text; false and null are left out. */
type Content = Node | string | false | null | undefined | Content[];

/** An address, as a view sees it. The signal is raised when the user leaves. */
interface Place {
  id: string;
  query: URLSearchParams;
  signal: AbortSignal;
}

interface Rendering {
  title: string;
  content: Content;
}

type View = (place: Place) => Promise<Rendering>;

/** A file that the user chose, with its path from the folder that it was chosen in. */
interface Chosen {
  path: string;
  file: File;
}

/** A control for one value of the config. */
interface Setting {
  path: string[];
  label: string;
  hint?: string;
  /** Plain text if it has neither this nor choices. */
  kind?: 'number' | 'words' | 'numbers';
  /** Labels by value. The first is the default, which the config goes without. */
  choices?: Record<string, string>;
  attributes?: Record<string, string>;
}
