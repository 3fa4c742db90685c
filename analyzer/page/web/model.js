// The page's data, as the analyzer's page/ folder writes it.

const MOST_SERIES = 7;

function seriesColour(number) {
  return number < MOST_SERIES ? `var(--series-${number})` : "var(--series-rest)";
}

// Each type of memory has its own colour, on every page.
const TYPE_COLOURS = new Map([
  ["parameters", 0],
  ["updater state", 6],
  ["parameter gradients", 2],
  ["KV cache", 7],
  ["activations", 1],
  ["cached", 5],
  ["activation gradients", 4],
  ["working", 3],
]);

// Gives a name the same colour in every chart, as far as the colours go.
class Palette {
  constructor() {
    this.numbers = new Map();
  }

  colour(series) {
    const named = series.filter(({ isRest }) => !isRest);
    const fixed = (name) => TYPE_COLOURS.get(name) ?? this.numbers.get(name);
    const taken = new Set();
    const waiting = named.filter((one) => {
      const number = fixed(one.name);
      if (number === undefined || taken.has(number)) return true;
      taken.add(number);
      one.colour = `var(--series-${number})`;
      return false;
    });
    const given = new Set(this.numbers.values());
    for (const one of waiting) {
      const free = [...Array(MOST_SERIES + 1).keys()].filter((number) => !taken.has(number));
      const number = free.find((each) => !given.has(each)) ?? free[0];
      if (one.name === "other") continue;
      taken.add(number);
      if (!this.numbers.has(one.name)) this.numbers.set(one.name, number);
      one.colour = `var(--series-${number})`;
    }
    return series.map((one) => ({ colour: "var(--series-rest)", ...one }));
  }
}

// In sorted numbers; -1 if there is none.
function lastNotAfter(numbers, value) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

class Sites {
  constructor({ texts, frames, nodes, sites }) {
    this.nodes = nodes;
    this.frames = frames.map(([text, place, isPython, isOwn]) => ({
      text: texts[text],
      place: texts[place],
      key: `${text} ${place}`,
      kind: isOwn ? (isPython ? "python" : "native") : "framework",
      language: isPython ? "Python" : "native",
    }));
    this.all = sites.map(([label, scope, library, whole, own, isCounted, layer]) => ({
      layer: texts[layer],
      label: texts[label],
      scope: texts[scope],
      library: texts[library],
      whole,
      own,
      isCounted,
    }));
  }

  // Outermost first. `node` is a site's `whole` or `own`.
  stack(node) {
    const frames = [];
    for (; node !== 0; node = this.nodes[2 * node])
      frames.push(this.frames[this.nodes[2 * node + 1]]);
    return frames.reverse();
  }

  // The innermost of the program's own frames that call the site's, or "".
  caller(site) {
    const own = this.stack(site.own).filter((frame) => frame.kind !== "framework");
    return own.at(-2)?.text ?? "";
  }
}

// The moments of one account. A report's has each one's changes, and a diff's only its level.
class Track {
  constructor({ times, sizes, changes, levels, count }) {
    this.length = times.length;
    this.count = count;
    this.changes = changes;
    this.times = Track.sums(times);
    this.ends = sizes && Track.sums(sizes);
    this.levels = Float64Array.from(levels ?? times);
    let level = 0;
    if (changes) {
      this.replay(
        this.length,
        (_slot, bytes) => (level += bytes),
        (moment) => (this.levels[moment] = level),
      );
    }
    this.highest = this.highestOf(0, this.length - 1);
  }

  static sums(steps) {
    let sum = 0;
    return Float64Array.from(steps, (step) => (sum += step));
  }

  replay(moments, onChange, onMoment = () => {}) {
    for (let moment = 0, next = 0; moment < moments; moment++) {
      for (; next < 3 * this.ends[moment]; next += 3) {
        onChange(this.changes[next], this.changes[next + 1], this.changes[next + 2]);
      }
      onMoment(moment);
    }
  }

  // Before the first moment, which is -1, nothing is held.
  level(moment) {
    return moment < 0 ? 0 : this.levels[moment];
  }

  // The last that is not after that time.
  momentAt(time) {
    return lastNotAfter(this.times, time);
  }

  highestOf(first, last) {
    let best = Math.min(first, last);
    for (let moment = first + 1; moment <= last; moment++) {
      if (this.level(moment) > this.level(best)) best = moment;
    }
    return best;
  }

  // Without a start that stays low, as while a framework loads, or an end that only falls.
  eventfulTimes() {
    const peak = this.level(this.highest);
    if (peak === 0) return [];
    const first = this.levels.findIndex((level) => level > peak / 4);
    const last = this.levels.findLastIndex((level, moment) => level > this.level(moment - 1));
    return [this.times[first], this.times[last]];
  }

  // The highest moment in each of so many stretches, so that no spike falls between two.
  columns(startOf, count) {
    const columns = new Int32Array(count);
    let first = this.momentAt(startOf(0) - 0.5);
    for (let column = 0; column < count; column++) {
      const last = this.momentAt(startOf(column + 1));
      columns[column] = this.highestOf(first, last);
      first = last;
    }
    return columns;
  }

  // [site, bytes, count] for each slot that holds something then.
  holders(moment, slots) {
    const held = slots.map(([site]) => [site, 0, 0]);
    this.replay(moment + 1, (slot, bytes, count) => {
      held[slot][1] += bytes;
      held[slot][2] += count;
    });
    return held.filter(([, bytes, count]) => bytes !== 0 || count !== 0);
  }

  // The names that ever held the most, the steadiest first, and then the rest as one.
  series(nameOfSlot, palette) {
    const names = [...new Set(nameOfSlot)];
    const numbers = new Map(names.map((name, number) => [name, number]));
    const numberOfSlot = nameOfSlot.map((name) => numbers.get(name));
    const now = new Float64Array(names.length);
    const most = new Float64Array(names.length);
    const touched = [];
    this.replay(
      this.length,
      (slot, bytes) => {
        now[numberOfSlot[slot]] += bytes;
        touched.push(numberOfSlot[slot]);
      },
      () => {
        for (const number of touched.splice(0)) most[number] = Math.max(most[number], now[number]);
      },
    );
    const order = [...names.keys()]
      .filter((number) => most[number] > 0)
      .sort((a, b) => most[b] - most[a]);
    const shown = order.slice(0, MOST_SERIES);
    const series = shown.map((number) => ({ name: names[number], most: most[number] }));
    const rest = order.slice(MOST_SERIES);
    if (rest.length > 0)
      series.push({
        name: rest.length === 1 ? names[rest[0]] : `${grouped(rest.length)} more`,
        isRest: !TYPE_COLOURS.has(names[rest[0]]) || rest.length > 1,
      });
    for (const one of series) one.values = new Float64Array(this.length);

    const seriesOfSlot = numberOfSlot.map((number) =>
      shown.includes(number) ? shown.indexOf(number) : shown.length,
    );
    const sums = new Float64Array(MOST_SERIES + 1);
    this.replay(
      this.length,
      (slot, bytes) => (sums[seriesOfSlot[slot]] += bytes),
      (moment) => {
        series.forEach((one, number) => {
          one.values[moment] = sums[number];
        });
      },
    );
    const wobble = ({ values, most }) =>
      values.reduce((sum, value, at) => sum + Math.abs(value - (values[at - 1] ?? 0)), 0) / most;
    const top = series.slice(0, shown.length).map((one) => [wobble(one), one]);
    top.sort(([a], [b]) => a - b);
    return palette.colour([...top.map(([, one]) => one), ...series.slice(shown.length)]);
  }
}
