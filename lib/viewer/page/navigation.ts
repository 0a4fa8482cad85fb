// The keys that move the range, in the overview and in the timeline alike.
import { formatDuration } from '../../units';
import { formatTime, showDetails } from './details';
import { onKeys } from './dom';
import type { Model } from './model';
import type { Selection } from './selection';
import { describeStall } from './span-tracks';

export const KEY_HELP = '← → pan, + − zoom, 0 shows all, N and P go to the next and the previous stall';

export function describeRange({ fromNs, toNs, lengthNs }: Selection): string {
  return `${formatTime(fromNs, lengthNs / 1000)} to ${formatTime(toNs, lengthNs / 1000)} (${formatDuration(lengthNs)})`;
}

export function navigateByKeys(target: HTMLElement, { selection, loops, labels }: Model): void {
  const stalls = loops
    .flatMap(({ stalls }, loop) => stalls.map((stall) => ({ stall, loop })))
    .sort((left, right) => left.stall.startNs - right.stall.startNs);
  let visited = { at: -1, fromNs: Number.NaN };
  const visit = (step: 1 | -1): void => {
    // From the stall last visited or, if the range has moved since, from the range.
    let at = visited.at + step;
    if (visited.fromNs !== selection.fromNs)
      at =
        step > 0
          ? stalls.findIndex(({ stall }) => stall.startNs >= selection.fromNs)
          : stalls.findLastIndex(({ stall }) => stall.startNs < selection.toNs);
    if (!stalls[at]) return;
    const { stall, loop } = stalls[at];
    selection.chooseLoop(loop);
    selection.frame(stall.startNs, stall.durationNs);
    visited = { at, fromNs: selection.fromNs };
    target.querySelector(`#loop-${loop}`)?.scrollIntoView({ block: 'nearest' });
    const { right, top } = target.getBoundingClientRect();
    showDetails(describeStall(stall, labels), right, Math.max(0, top));
  };
  const [left, right] = [-0.2, 0.2].map((share) => () => selection.pan(share));
  const [closer, further] = [1 / 1.5, 1.5].map((factor) => () => selection.zoom(factor));

  Object.assign(target, { tabIndex: 0, role: 'group', ariaLabel: `Charts over time. ${KEY_HELP}.` });
  target.addEventListener('keydown', () => showDetails(undefined));
  target.addEventListener('blur', () => showDetails(undefined));
  onKeys(target, {
    ...{ ArrowLeft: left, a: left, ArrowRight: right, d: right },
    ...{ '+': closer, '=': closer, w: closer, '-': further, s: further },
    ...{ 0: () => selection.showAll(), n: () => visit(1), p: () => visit(-1) },
  });
}
