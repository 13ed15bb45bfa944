// What the API answers with, as far as the pages read it. /openapi.json has the whole.

type Time = string;
type Query = Record<string, string | number | boolean | null | undefined>;
type Paged<Key extends string, Item> = Record<Key, Item[]> & { nextCursor: string | null };

interface Usage {
  inputTokens: number;
  outputTokens: number;
  costUsd: number | null;
  estimated?: boolean;
}

interface Session {
  id: string;
  agent: string;
  mode: string;
  trigger: string;
  status: string;
  reason: string | null;
  error: string | null;
  result: string | null;
  scheduledFor: Time | null;
  scheduledUntil: Time | null;
  createdAt: Time;
  startedAt: Time | null;
  finishedAt: Time | null;
  retryAt: Time | null;
  count: number;
  usage: Usage;
  model: string | null;
  version?: string;
  scripted: boolean;
  parentId: string | null;
}

interface Attachment {
  id: string;
  name: string;
  bytes: number;
}

interface ExposureLink {
  agent: string;
  sessionId: string;
  read: string;
}

interface Message {
  role: string;
  content: string;
  html?: string;
  at: Time;
  name?: string;
  toolCalls?: { name: string; arguments: unknown }[];
  isError?: boolean;
  denial?: string;
  durationMs?: number;
  usage?: Usage;
  attachments?: Attachment[];
  ruling?: { arguments?: unknown };
  delegateId?: string;
}

interface Delivery {
  to: string;
  status: string;
  error: string | null;
}

interface Transcript extends Session {
  messages: Message[];
  resultHtml?: string;
  eventIds?: string[];
  exposure?: ExposureLink[];
  deliveries: Delivery[];
}

interface Approval {
  id: string;
  agent: string;
  sessionId: string;
  tool: string;
  arguments: Record<string, unknown>;
  expiresAt: Time;
  cause?: string;
  note?: string;
  question?: { text: string; choices: string[] };
  parameters?: unknown;
  exposure?: ExposureLink[];
}

interface Trouble {
  kind: string;
  agent: string;
  family: string | null;
  key: string;
  count: number;
  firstAt: Time;
  lastAt: Time;
  message: string;
  sessionId: string | null;
  open: boolean;
}

interface CostRow {
  key: string;
  tokens: number;
  knownCostUsd: number;
  callsOfUnknownCost: number;
  estimatedTokens: number;
  estimatedCostUsd: number;
  rehearsalCostUsd: number;
}

interface Costs {
  from: string;
  to: string;
  rows: CostRow[];
  total: CostRow;
}

interface Digest {
  since: Time;
  until: Time;
  troubles: Trouble[];
  troubleCount: number;
  cut: boolean;
  waiting: Approval[];
  waitingCount: number;
}

interface Spend {
  tokens: number;
  knownCostUsd: number;
  costUsd: number | null;
}

interface Daemon {
  name: string;
  active: boolean;
  parked: boolean;
  done: boolean;
  schedule: string | null;
  scheduleInWords: string;
  nextTickAt: Time | null;
  currentSession: Session | null;
  lastSession: Session | null;
  recent: string[];
  today: Spend;
  pendingEvents: number;
  deadEvents: number;
  restarts: number;
  owner: string | null;
  backfill: { count: number; begun: number; waitsFor: string | null } | null;
}

interface Agent {
  name: string;
  file: string;
  family?: string;
  loaded: boolean;
  daemon: boolean;
  description: string | null;
  model: string | null;
  scripted: boolean;
  sandbox: string | null;
  sources: string[];
  errors: string[];
  warnings: string[];
}

interface RosterRow {
  name: string;
  members: number | null;
  troubled: number;
  troubles: Record<string, number>;
  loaded: boolean;
  scripted: boolean;
  daemon: Daemon | null;
}

interface Roster {
  rows: RosterRow[];
  total: number;
}

interface Status {
  version: string;
  workspace: string;
  daemons: number;
  today: Spend;
  errors: string[];
  actors: { name: string; up: boolean; restarts: number }[];
  servers: { name: string; this: boolean; leaving: boolean; renewedAt: Time }[];
  definedDifferently: string[];
}

interface Slot {
  at: Time;
  status: string;
  sessionId: string;
  count: number;
}

interface InboxEvent {
  id: string;
  agent: string;
  type: string;
  source: string;
  summary: string;
  payload: unknown;
  attachments: Attachment[];
  count: number;
  status: string;
  attempts: number;
  error: string | null;
  receivedAt: Time;
  retryAt: Time | null;
  sessionIds?: string[];
}

interface Source {
  name: string;
  kind: string;
  every: string;
  lastLookAt: Time | null;
  lastEventAt: Time | null;
  error: string | null;
}

interface Note {
  id: string;
  author: string;
  subject: string | null;
  content: string;
  createdAt: Time;
}

interface Alert {
  id: string;
  agent: string;
  key: string;
  kind: string;
  message: string;
  at: Time;
  sessionId: string | null;
  open: boolean;
  count: number | null;
  deliveries: Delivery[];
}

interface Version {
  version: string | null;
  current: boolean;
  firstAt: Time;
  lastAt: Time;
  sessions: number;
  failed: number;
  usage: Usage;
}

interface BackfillPlan {
  count: number;
  first: Time | null;
  last: Time | null;
  needForce: number;
  likelyCostUsd: number | null;
}

/** Where the reader is: the segments and the query of what follows the # in the address. */
interface Place {
  segments: string[];
  query: Record<string, string>;
}

type View = import("./dom.js").Tag | string | number | false | null | undefined | View[];

/** `view` is called again whenever the page is painted, also with no new data. */
interface Page {
  /** A reader who is at its end stays there. */
  grows?: boolean;
  title: string;
  view: () => View;
}

declare const trustedTypes:
  | { createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string } }
  | undefined;
