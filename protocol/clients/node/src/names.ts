const PADDING = /^\p{White_Space}+|\p{White_Space}+$/gu;

/** A queue's or an exchange's name as the broker reports it. `trim` has another idea of white space. */
export function canonicalName(name: string): string {
  return name.replace(PADDING, "");
}
