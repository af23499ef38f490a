// Numbers, times and jobs in words, as the commands write them.

export const NOTHING = "–";
export const WAITING = ["reserved", "submitted"];
export const STARTED = ["runrequest", "starting", "sync", "running", "completing"];
export const FAILURES = ["failed", "timeout", "out-of-memory", "lost"];

const TIME_UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const SIZE_UNITS = "BKMGTP";
const COUNT = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE_AND_CLOCK = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "short",
  hourCycle: "h23",
});

export const now = () => Date.now() / 1000;
export const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
export const count = (number) => COUNT.format(number);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;

/** `0.4s`, `59s`, `2m05s`, `3h20m`, `1d02h`. */
export function duration(seconds) {
  if (seconds < 10) return `${Number(Math.max(0, seconds).toFixed(1))}s`;
  const place = TIME_UNITS.findIndex(([, length]) => seconds >= length);
  const [[large, length], [small, smallLength] = []] = TIME_UNITS.slice(place);
  const rest = small ? String(Math.floor((seconds % length) / smallLength)).padStart(2, "0") + small : "";
  return `${Math.floor(seconds / length)}${large}${rest}`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), SIZE_UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))}${SIZE_UNITS[power]}`;
}

/** A parameter, or a value that a job reported. */
export function value(cell) {
  if (cell === null) return NOTHING;
  return printable(typeof cell === "number" && !Number.isInteger(cell) ? Number(cell.toPrecision(6)) : cell);
}

/** The time of day, and the date too unless that is today. */
export function moment(seconds) {
  if (!seconds) return NOTHING;
  const date = new Date(1000 * seconds);
  return (date.toDateString() === new Date().toDateString() ? CLOCK : DATE_AND_CLOCK).format(date);
}

/** Control characters as escapes, and likewise those that would reorder the text around them. */
export function printable(text) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(text).replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, escape);
}

/** A job's name, else its command. */
export function title(job) {
  const command = (job.cmdline ?? []).join(" ");
  return (
    printable((job.name ?? (job.array ? command.replace(/^sh -c /, "") : command)).slice(0, 200)) || NOTHING
  );
}

/** What tells a job from the others of its array. */
export function variant(job) {
  const pairs = Object.entries(job.params ?? {}).map(([name, value]) => `${name}=${value}`);
  return printable(pairs.join(" ")) || (Number.isInteger(job.array_index) ? `[${job.array_index}]` : "");
}

/** Its outcome once it has ended, and before that waiting, held or running. */
export function status(job) {
  if (job.outcome) return job.outcome;
  if (STARTED.includes(job.state)) return "running";
  return job.hold ? "held" : "waiting";
}

export const endTime = (job) => job.complete_time ?? job.failed_time ?? job.cancelled_time;

export function attemptTime(attempt) {
  const end = attempt.completing_time ?? attempt.end_time ?? now();
  return attempt.running_time ? end - attempt.running_time : 0;
}

/** Of all its attempts. */
export function runtime(job) {
  return job.attempts.length ? duration(sum(job.attempts.map(attemptTime))) : NOTHING;
}

/** Their number, or their memory if the job asked only for that. */
export function gpus(job) {
  return job.opts.gpu_mem && !job.ngpus ? size(job.opts.gpu_mem * job.ntasks) : count(job.ngpus);
}

export const nodeName = (rank) => printable(rank.name ?? rank.host ?? `rank ${rank.rank}`);
