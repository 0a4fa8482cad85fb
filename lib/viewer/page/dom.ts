export type Child = Node | string | false | undefined;

/** Makes `<tag class="…">` from "tag.class". Strings become text nodes: nothing in the page is parsed as HTML. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  selector: Tag | `${Tag}.${string}`,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const [tag, ...classes] = selector.split('.');
  const made = document.createElement(tag as Tag);
  made.classList.add(...classes);
  fill(made, children);
  return made;
}

export function fill(parent: HTMLElement, children: Child[]): void {
  parent.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
}

/** `name` is for screen readers and for hovering, where the face is a symbol. */
export function button(face: string, name: string, onClick: () => void): HTMLButtonElement {
  const made = element('button.control', face);
  return Object.assign(made, { type: 'button', title: name, ariaLabel: name, onclick: onClick });
}

export function card(id: string, title: string, tools: Child[], ...body: Child[]): HTMLElement {
  const section = element('section.card', element('header', element('h2', title), ...tools), ...body);
  return Object.assign(section, { id, ariaLabel: title });
}

export function emptyState(title: string, text: string): HTMLElement {
  return element('div.empty', element('strong', title), element('p', text));
}

/** A name with its colour's swatch. */
export function chip(tone: string, text = tone): HTMLElement {
  return element(`span.chip.tone-${tone}`, text);
}

/** Handles the keys that `actions` names, unless they are part of a shortcut of the browser's. */
export function onKeys(target: HTMLElement, actions: Record<string, () => void>): void {
  target.addEventListener('keydown', (event) => {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, key)) return;
    event.preventDefault();
    actions[key]();
  });
}
