"use strict";
// Says how old a map is at the moment of viewing, since a page may be read long after it was made.
// The element has data-time (ISO 8601) and may have data-overdue, the days after which a newer map is due.
function showAge(element) {
  const hours = (Date.now() - Date.parse(element.dataset.time)) / 3.6e6;
  if (isNaN(hours)) return element.replaceChildren();
  const [unit, length] = [["year", 8766], ["month", 730.5], ["day", 24], ["hour", 1]]
    .find(([, length]) => Math.abs(hours) >= 2 * length) ?? ["minute", 1 / 60];
  const overdue = hours > 24 * element.dataset.overdue;
  const age = new Intl.RelativeTimeFormat("en").format(-Math.trunc(hours / length), unit);
  element.textContent = overdue ? `${age}. Out of date: no newer map has been published.` : age;
  element.classList.toggle("warning", overdue);
}
const showAges = () => document.querySelectorAll("[data-time]").forEach(showAge);
showAges();
setInterval(showAges, 30e3);
for (const event of ["pageshow", "visibilitychange"]) addEventListener(event, showAges);
