// What each tool costs a running program.  Usage: tsx bench/overhead.ts [ROUNDS] [WORKLOAD...]
import { compare, type Overhead } from './overhead/compare';
import { TOOLS, type ToolName } from './overhead/tools';
import { WORKLOADS, type WorkloadName } from './overhead/workloads';
import { printTable, printTargets, show, type Target } from './support/figures';

const DATADOG = '@datadog/native-metrics';
const major = Number.parseInt(process.versions.node, 10);
const [rounds = '30', ...chosen] = process.argv.slice(2);

const CLOSE_RIVALS: readonly ToolName[] = ['loopscope', 'loopscope, profiler on', DATADOG];

/** The nearer a cost is to the noise, the more rounds it needs. */
function shareOfRounds(workload: WorkloadName, tool: ToolName): number {
  if (!CLOSE_RIVALS.includes(tool)) return 1 / 3;
  return workload === 'HTTP keep-alive' ? 6 : workload === 'immediate loop' ? 3 : 1;
}

function runsHere(tool: ToolName): boolean {
  if (tool.startsWith('loopscope/')) return false; // bench/metrics.ts has these.
  if (tool === 'monitorEventLoopDelay, per iteration') return major >= 26;
  return tool !== '@newrelic/native-metrics' || major <= 24; // It ships no later binary.
}

type Results = Map<ToolName, Overhead>;

function of(results: Results, tool: ToolName): Overhead {
  const overhead = results.get(tool);
  if (!overhead) throw new Error(`${tool} was not measured`);
  return overhead;
}

function share(what: string, ours: number, theirs: number, divisor: number): Target {
  const measured = divisor > 2 ? `1/${(theirs / ours).toFixed(0)}` : `${(ours / theirs).toFixed(2)}×`;
  return [
    what,
    `${measured} (${ours.toFixed(0)} ns against ${theirs.toFixed(0)})`,
    divisor > 2 ? `1/${divisor}` : `${1 / divisor}×`,
    ours * divisor <= theirs,
  ];
}

function throughput(what: string, { throughput: figure }: Overhead, percent: number): Target {
  return [what, `${show(figure, 1)}%`, `${percent}%`, figure.median >= percent];
}

function targetsOf(workload: WorkloadName, results: Results): Target[] {
  const ours = of(results, 'loopscope');
  const traceEvents = of(results, 'trace events').processNs.median;
  const { bytes = 0, iterations = 0, tasks = 0 } = ours.file ?? {};
  if (workload === 'immediate loop') {
    return [
      share(
        "Loop-thread CPU added per iteration, against Datadog's",
        ours.threadNs.median,
        of(results, DATADOG).threadNs.median,
        2,
      ),
      share("Whole-process CPU added per iteration, against trace events'", ours.processNs.median, traceEvents, 50),
      ['File bytes per iteration', (bytes / iterations).toFixed(1), '6', bytes / iterations <= 6],
    ];
  }
  if (workload === 'fs storm') {
    return [
      share("Whole-process CPU added per pool task, against trace events'", ours.processNs.median, traceEvents, 20),
      ['File bytes per task', (bytes / tasks).toFixed(1), '16', bytes / tasks <= 16],
    ];
  }
  if (workload !== 'HTTP keep-alive') return [];
  return [
    throughput('HTTP throughput', ours, 99),
    throughput('HTTP throughput, profiler on', of(results, 'loopscope, profiler on'), 98),
  ];
}

async function main(): Promise<void> {
  const tools = (Object.keys(TOOLS) as ToolName[]).filter(runsHere);
  const planOf = (workload: WorkloadName): Map<ToolName, number> =>
    new Map(tools.map((tool) => [tool, Math.ceil(Number(rounds) * shareOfRounds(workload, tool))]));
  const workloads = (chosen.length > 0 ? chosen : Object.keys(WORKLOADS)) as WorkloadName[];
  const all: Array<[WorkloadName, Results]> = [];
  for (const workload of workloads) all.push([workload, await compare(workload, planOf(workload))]);

  printTargets(
    'Cost to a running program',
    all.flatMap(([workload, results]) => targetsOf(workload, results)),
  );
  const row = (name: string, cell: (results: Results) => string): string[] => [
    name,
    ...all.map(([, results]) => cell(results)),
  ];
  printTable('Whole-process CPU added, in ns', [
    ['Tool', ...workloads.map((workload) => `${workload}, per ${WORKLOADS[workload].unit}`)],
    row('(the work itself)', (results) => show(of(results, 'loopscope').baselineNs)),
    ...tools.map((tool) => row(tool, (results) => show(of(results, tool).processNs))),
    row("(loopscope's file, bytes per iteration)", (results) => {
      const { bytes = 0, iterations = 0, lostEvents = 0 } = of(results, 'loopscope').file ?? {};
      return `${(bytes / iterations).toFixed(1)}${lostEvents > 0 ? `, ${lostEvents} events lost` : ''}`;
    }),
  ]);
}

main();
