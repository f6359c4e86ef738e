// The form that filters the refusals and the receipts.

import { $, el } from "./elements.js";
import { fill } from "./fill.js";
import { agentsIn, listed } from "./names.js";
import { OUTCOMES } from "./outcome.js";
import { traffic } from "./traffic.js";
import { address, FILTERS, filters, isFiltered, jump, only, query, view } from "./view.js";

const form = $("#filters");

let applied = null;

export function drawFilters() {
  const wanted = String(query(filters(view())));
  if (wanted !== applied) {
    // Any other change leaves what is half typed.
    for (const name of FILTERS) form.elements[name].value = view()[name] ?? "";
    applied = wanted;
  }
  fill($("#clear"), isFiltered() && jump("filters", "clear", only({}), "Clear"));
  const offer = (id, values) =>
    fill(
      $(id),
      values.map((value) => el("option", { value })),
    );
  const agents = agentsIn(listed.data ?? {});
  offer("#party-choices", ["anonymous", ...agents.map(({ did, name }) => name ?? did)]);
  offer(
    "#agent-choices",
    agents.filter(({ own }) => own).map(({ own }) => own.name),
  );
  offer("#outcome-choices", [...OUTCOMES, ...Object.keys(traffic.data?.refusals ?? {})]);
}

/** Says what is asked for, in the form's own words. */
export function filterInWords() {
  const label = (name) => form.elements[name].labels[0].textContent.trim().toLowerCase();
  return FILTERS.filter((name) => view()[name])
    .map((name) => `${label(name)} “${view()[name].trim()}”`)
    .join(" and ");
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const typed = [...new FormData(form)].filter(([, value]) => value.trim());
  location.hash = address(only(Object.fromEntries(typed)));
});
