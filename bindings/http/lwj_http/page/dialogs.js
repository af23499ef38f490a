// Questions that must be answered, and notices that go away.

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "./store.js";
import { html } from "./widgets.js";

const NOTICE_MS = 8000;

const questions = new Store(null);
const notices = new Store(null);

/**
 * Resolves to the values of the question's `fields` by name, or to null if the user declines.
 * A question also has a `title`, a `text`, the word for `yes`, and perhaps `isDestructive`.
 */
export function ask(question) {
  return new Promise((answer) => questions.set({ ...question, answer }));
}

export function tell(content) {
  notices.set({ content });
}

/** An error stays until it is dismissed. */
export function complain(error) {
  notices.set({ content: error.message, isError: true });
}

export function Question() {
  const question = useStore(questions);
  const dialog = useRef();
  useLayoutEffect(() => dialog.current?.showModal(), [question]);
  if (!question) return null;

  function finish(values) {
    dialog.current.close();
    questions.set(null);
    question.answer(values);
  }

  function submit(event) {
    event.preventDefault();
    finish(Object.fromEntries(new FormData(event.target)));
  }

  // The first control gets the focus, so a stray Enter declines.
  return html`
    <dialog ref=${dialog} aria-labelledby="question" onCancel=${() => finish(null)}>
      <form onSubmit=${submit}>
        <h2 id="question">${question.title}</h2>
        <p>${question.text}</p>
        ${question.fields}
        <div class="toolbar">
          <button type="button" onClick=${() => finish(null)}>Go back</button>
          <button class=${question.isDestructive ? "destructive" : "primary"}>${question.yes}</button>
        </div>
      </form>
    </dialog>
  `;
}

export function Notice() {
  const notice = useStore(notices);
  const dismiss = () => notices.set(null);
  useEffect(() => {
    const timer = notice?.isError ? null : setTimeout(dismiss, NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  return html`
    <div aria-live="polite">
      ${notice && html`
        <div class="notice ${notice.isError ? "bad" : "good"}">
          <span>${notice.content}</span>
          <button aria-label="Dismiss" onClick=${dismiss}>×</button>
        </div>
      `}
    </div>
  `;
}
