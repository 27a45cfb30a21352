// Which way a text runs.

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const SAMPLE_CHARS = 2000;
const NAME_WEIGHT = 0.4;

export const hasRightToLeft = (text) => RIGHT_TO_LEFT.test(text);

// Browsers go by the first letter, but a sentence in Arabic or Hebrew often begins with a Latin name.
// So the words vote, and names and code, which any language borrows, count for less.
export function direction(text) {
  const words = hasRightToLeft(text) ? text.slice(0, SAMPLE_CHARS).match(/\S+/g) : null;
  const votes = (words ?? []).filter((word) => /\p{L}/u.test(word)).map(vote);
  return (votes.reduce((sum, one) => sum + one, 0) || votes[0]) > 0 ? "rtl" : "ltr";
}

const vote = (word) => (hasRightToLeft(word) ? 1 : /\p{Lu}|\d|\w[_./]\w/u.test(word) ? -NAME_WEIGHT : -1);
