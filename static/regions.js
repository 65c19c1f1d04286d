// Brings part of a page up to date without disturbing the person who is using it.

/** Whether replacing this would lose something that a person has typed or chosen. @param {Element} element */
function isInUse(element) {
  const typed = [...element.querySelectorAll("input, textarea")].some((field) => {
    if (field instanceof HTMLInputElement && field.checked !== field.defaultChecked) return true;
    return (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) && field.value !== field.defaultValue;
  });
  return typed || element.contains(document.activeElement);
}

/** A child that is unchanged, or that has an id and is in use, stays as it is. @param {Element} region @param {Element} fresh */
export function update(region, fresh) {
  const old = [...region.children];
  const focused = region.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  const wanted = [...fresh.children].map((child) => {
    const at = old.findIndex((kept) => kept.isEqualNode(child) || (child.id && kept.id === child.id && isInUse(kept)));
    return at < 0 ? child : old.splice(at, 1)[0];
  });
  for (const gone of old) gone.remove();
  wanted.forEach((child, index) => {
    if (region.children[index] !== child) region.insertBefore(child, region.children[index] ?? null);
  });
  if (focused) [...region.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}
