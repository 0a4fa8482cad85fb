/** Each power of two is split into 2^6 buckets, so a percentile is off by 1.6% at most. */
const SUB_BITS = 6;
const SUB_BUCKETS = 1 << SUB_BITS;

function bucketOf(ns: number): number {
  if (ns >= 2 ** 31) return bucketOfLong(ns);
  const whole = ns | 0;
  const shift = 31 - SUB_BITS - Math.clz32(whole | SUB_BUCKETS);
  return (shift << SUB_BITS) + (whole >> shift);
}

function bucketOfLong(ns: number): number {
  return bucketOf(Math.floor(ns / 2 ** 16)) + (16 << SUB_BITS);
}

function middleOf(bucket: number): number {
  const shift = Math.max(0, (bucket >> SUB_BITS) - 1);
  return Math.floor((bucket - (shift << SUB_BITS) + 0.5) * 2 ** shift);
}

export interface Percentiles {
  p50Ns: number;
  p90Ns: number;
  p99Ns: number;
  p999Ns: number;
  maxNs: number;
}

/** Durations, in constant memory. The count, the total and the maximum are exact. */
export class Histogram {
  count = 0;
  totalNs = 0;
  maxNs = 0;
  private weights = new Float64Array(1);

  add(ns: number, weight = 1): void {
    if (ns > this.maxNs) this.raiseMax(ns);
    this.weights[bucketOf(ns)] += weight;
    this.count++;
    this.totalNs += ns;
  }

  /** `share` is from 0 to 1. `zeroWeight` is more weight at zero, such as time asleep. */
  percentile(share: number, zeroWeight = 0): number {
    const wanted = this.weights.reduce((sum, weight) => sum + weight, zeroWeight) * share;
    let seen = zeroWeight;
    if (seen >= wanted) return 0;
    const bucket = this.weights.findIndex((weight) => {
      seen += weight;
      return seen >= wanted;
    });
    return bucket < 0 || bucket === bucketOf(this.maxNs) ? this.maxNs : middleOf(bucket);
  }

  percentiles(zeroWeight = 0): Percentiles {
    const at = (share: number): number => this.percentile(share, zeroWeight);
    return { p50Ns: at(0.5), p90Ns: at(0.9), p99Ns: at(0.99), p999Ns: at(0.999), maxNs: this.maxNs };
  }

  private raiseMax(ns: number): void {
    this.maxNs = ns;
    const bucket = bucketOf(ns);
    if (bucket < this.weights.length) return;
    const weights = new Float64Array(bucket + SUB_BUCKETS);
    weights.set(this.weights);
    this.weights = weights;
  }
}
