/** How the command tells its preload what to do. The preload removes the variable. */
export const SETTINGS_VARIABLE = '_LOOPSCOPE_EXPLAIN';

export interface ExplainSettings {
  /** Real, absolute paths. */
  script: string;
  file: string;
  /** Whether to record the source and the queues too. */
  stepThrough: boolean;
}
