// A job's output as a terminal would show it. xterm.js does the emulation, and has no access to the page.

import { Terminal } from "xterm";

export const KEPT_LINES = 2000;
const COLUMNS = 400; // A progress bar that wrapped could not redraw itself.
const ROWS = 50;
const CUBE = [0, 95, 135, 175, 215, 255];

export class Screen {
  #terminal = new Terminal({
    cols: COLUMNS,
    rows: ROWS,
    scrollback: KEPT_LINES - ROWS,
    convertEol: true,
    allowProposedApi: true,
    logLevel: "off",
  });

  write(bytes) {
    return new Promise((resolve) => this.#terminal.write(bytes, resolve));
  }

  get isFull() {
    return this.#terminal.buffer.normal.length >= KEPT_LINES;
  }

  /** All of the text, in stretches of one style: `{text, style}`, where a plain one has no style. */
  stretches() {
    const buffer = this.#terminal.buffer.active;
    const cell = buffer.getNullCell();
    const stretches = [{ text: "", style: "" }];
    for (let row = 0; row < buffer.length; row++) {
      const line = buffer.getLine(row);
      if (row && !line.isWrapped) stretches.at(-1).text += "\n";
      // A column may hold half of a character or several, so the text itself tells when it is complete.
      for (
        let column = 0, left = line.translateToString(true).length;
        left > 0;
        column += cell.getWidth() || 1
      ) {
        line.getCell(column, cell);
        const [text, style] = [cell.getChars() || " ", styleOf(cell)];
        if (style === stretches.at(-1).style) stretches.at(-1).text += text;
        else stretches.push({ text, style });
        left -= text.length;
      }
    }
    stretches.at(-1).text = stretches.at(-1).text.trimEnd();
    return stretches.filter(({ text }) => text);
  }
}

function styleOf(cell) {
  if (cell.isAttributeDefault()) return "";
  let text = cell.isFgDefault() ? null : colour(cell.getFgColor(), cell.isFgRGB());
  let ground = cell.isBgDefault() ? null : colour(cell.getBgColor(), cell.isBgRGB());
  if (cell.isInverse()) [text, ground] = [ground ?? "var(--log-ground)", text ?? "var(--log-text)"];
  const declarations = [
    text && `color: ${text}`,
    ground && `background: ${ground}`,
    cell.isBold() && "font-weight: bold",
    cell.isDim() && "opacity: 0.7",
    cell.isItalic() && "font-style: italic",
    cell.isUnderline() && "text-decoration: underline",
  ];
  return declarations.filter(Boolean).join("; ");
}

/** The 256 colours of the palette are 16 with names, a cube of 216, and 24 greys. */
function colour(number, isRgb) {
  if (isRgb) return `#${number.toString(16).padStart(6, "0")}`;
  if (number < 16) return `var(--ansi-${number})`;
  if (number >= 232) return `rgb(${Array(3).fill(8 + 10 * (number - 232))})`;
  return `rgb(${[36, 6, 1].map((step) => CUBE[Math.floor((number - 16) / step) % 6])})`;
}
