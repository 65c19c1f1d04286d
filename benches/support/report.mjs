// Figures and Markdown tables.

/** @param {number[]} values */
export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString("en-US");

/** The median, with the lowest and the highest. @param {number[]} values */
export const spread = (values) =>
  `${whole(median(values))} (${whole(Math.min(...values))} to ${whole(Math.max(...values))})`;

/** @param {string[]} headings @param {string[][]} rows */
export function printTable(headings, rows) {
  const lines = [headings, headings.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |\n`);
  console.log(lines.join(""));
}
