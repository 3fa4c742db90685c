// Numbers as the text report writes them.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const numbers = { exact: false };

function grouped(number) {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ",");
}

function counted(number, one, many = `${one}s`) {
  return `${grouped(number)} ${number === 1 ? one : many}`;
}

// A tie goes to the even digit, as in printf.
function fixed(value, decimals) {
  const scaled = value * 10 ** decimals;
  const isTie = scaled % 1 === 0.5;
  return (isTie ? (2 * Math.round(scaled / 2)) / 10 ** decimals : value).toFixed(decimals);
}

// Only an exact figure goes without decimals.
function roundSize(bytes) {
  let power = 0;
  while (power < UNITS.length - 1 && bytes >= 1024 ** (power + 1)) power++;
  const value = bytes / 1024 ** power;
  return `${fixed(value, Number.isInteger(value) ? 0 : value < 10 ? 2 : 1)} ${UNITS[power]}`;
}

function exactSize(bytes) {
  return `${grouped(bytes)} B`;
}

function size(bytes) {
  if (bytes < 0) return `-${size(-bytes)}`;
  return numbers.exact ? exactSize(bytes) : roundSize(bytes);
}

function signedSize(bytes) {
  return bytes > 0 ? `+${size(bytes)}` : size(bytes);
}

function share(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return part > 0 && percent < 0.1 ? "under 0.1%" : `${fixed(percent, 1)}%`;
}

// With enough digits to tell times that are `step` ns apart.
function timeText(time, step = time / 1000) {
  const units = [
    [3600e9, "h", 2],
    [60e9, "min", 5],
    [1e9, "s", 1],
    [1e6, "ms", 1],
    [1e3, "µs", 1],
  ];
  const [unit, name] = units.find(([length, , least]) => time >= least * length) ?? [1, "ns"];
  if (time === 0) return "0";
  const decimals = clamp(Math.ceil(-Math.log10(Math.max(step, 1) / unit) - 1e-9), 0, 12);
  return `${(time / unit).toFixed(decimals)} ${name}`;
}

// The round distance between ticks that is next above `least`.
function timeStep(least, end) {
  const unit = end >= 7200e9 && least > 36e9 ? 3600e9 : end >= 300e9 && least > 6e9 ? 60e9 : 1;
  const power = unit * 10 ** Math.floor(Math.log10(least / unit));
  return Math.max(1, power * [1, 2, 5, 10].find((factor) => factor * power >= least));
}

function sizeStep(least) {
  return 2 ** Math.max(0, Math.ceil(Math.log2(least)));
}
