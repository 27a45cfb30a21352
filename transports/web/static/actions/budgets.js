// Setting budgets and prices.

import { may } from "../model.js";
import { action } from "./core.js";

const UNITS = [
  ["usd", "US dollars"],
  ["tokens", "Tokens"],
];

export const budgetName = ({ topic, unit }) =>
  `${topic ? `Topic ${topic}` : "Each day"}${unit === "tokens" ? ", in tokens" : ""}`;

export const newBudgetButton = () =>
  may("operate") &&
  action("Set a budget", {
    id: "new budget",
    title: "Set a budget",
    about: "No task starts while a budget is spent. A day's starts afresh at midnight UTC. A topic's counts all that its tasks have ever used.",
    fields: [
      { name: "limit", label: "Limit", required: true, half: true },
      { name: "unit", label: "In", options: UNITS, initial: "usd", half: true },
      { name: "topic", label: "Topic", hint: "Such as api.**, or empty for each day", pick: "topic" },
    ],
    verb: "Set budget",
    operation: "set_budget",
    expects: { if_limit: "none" },
    told: () => "The budget is set.",
  });

export function limitButton(budget) {
  const { unit, topic, limit, state } = budget;
  const verb = state.includes("spent") || state.includes("low") ? "Raise" : "Change";
  return (
    may("operate") &&
    action(verb, {
      id: `budget ${unit} ${topic}`,
      title: `${verb} the budget: ${budgetName(budget)}`,
      about: `Used: ${budget.used_text} of ${budget.limit_text}.`,
      fields: [
        { name: "limit", label: `Limit in ${unit === "usd" ? "US dollars" : unit}`, initial: limit, required: true },
      ],
      operation: "set_budget",
      given: (own) => ({ ...own, unit, topic }),
      expects: { if_limit: limit },
      told: () => "The budget is changed.",
    })
  );
}

export const removeBudgetButton = (budget) =>
  may("operate") &&
  action("Remove", {
    id: `remove budget ${budget.unit} ${budget.topic}`,
    title: `Remove the budget: ${budgetName(budget)}`,
    about: `Work goes on past ${budget.limit_text}.`,
    operation: "set_budget",
    given: () => ({ unit: budget.unit, topic: budget.topic, limit: "none" }),
    expects: { if_limit: budget.limit },
    told: () => "The budget is removed.",
    isGrave: true,
  });

// For the first model that a budget leaves out. The next takes its place.
export const priceButton = ({ unpriced: [model] }) =>
  may("operate") &&
  model &&
  action("Set a price", {
    id: `price ${model}`,
    title: `Set the price of ${model}`,
    about: "In US dollars for a million tokens. It counts for usage that is reported from now on.",
    fields: [
      { name: "input", label: "Input", required: true, half: true },
      { name: "output", label: "Output", required: true, half: true },
      { name: "cache_read", label: "Cache read", hint: "As input", half: true },
      { name: "cache_write", label: "Cache write", hint: "As input", half: true },
    ],
    verb: "Set price",
    operation: "set_price",
    given: (own) => ({ ...own, model }),
    expects: { if_unset: true },
    told: () => `${model} has a price.`,
  });
