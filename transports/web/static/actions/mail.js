// What a person can do with mail and threads.

import { form, openDialog } from "../forms.js";
import { may } from "../model.js";
import { action, isNow, list } from "./core.js";

const MESSAGE = { name: "body", label: "Message", kind: "textarea", required: true };

export function write(to = "") {
  openDialog({
    id: `write ${to}`,
    title: "Send mail",
    fields: [
      {
        name: "to",
        label: "To",
        hint: "Names with commas between, or * for everyone",
        required: true,
        initial: to,
        pick: "agent",
        many: true,
      },
      { name: "subject", label: "Subject" },
      MESSAGE,
      { name: "need_ack", label: "Ask for an acknowledgement", kind: "checkbox" },
    ],
    verb: "Send",
    operation: "say",
    given: (own) => ({ ...own, to: list(own.to) }),
    told: () => "Sent.",
  });
}

export const handled = (ids) =>
  may("work") &&
  action("Mark handled", {
    id: `handle ${ids}`,
    operation: "ack_mail",
    expects: { ids },
    told: () => "Marked as handled.",
  });

export const mailButtons = (message) => [
  may("work") &&
    message.from !== "board" &&
    action("Reply", {
      id: `reply ${message.id}`,
      title: `Reply to ${message.from}`,
      about: message.body,
      fields: [MESSAGE],
      verb: "Send",
      operation: "say",
      expects: { reply_to: message.id },
      told: () => "Sent.",
    }),
  handled([message.id]),
];

export const postForm = (thread) =>
  may("work") &&
  form({
    id: `post ${thread}`,
    fields: [{ ...MESSAGE, label: "Write in this thread", rows: 3 }],
    verb: "Send",
    operation: "say",
    given: (own) => ({ ...own, thread }),
    told: () => "Sent.",
  });

export function threadButtons({ thread, state }) {
  if (!may("operate") || state === "closed") return [];
  const spec = (verb, operation, about) => ({
    id: `${operation} ${thread}`,
    title: `${verb} ${thread}`,
    about,
    fields: [{ name: "body", label: "What its agents are told", hint: "Optional" }],
    operation,
    given: (own) => ({ ...own, thread }),
    expects: {},
    told: isNow(thread),
  });
  return [
    state !== "active" &&
      action("Resume", spec("Resume", "resume_thread", "Its agents get all their turns again.")),
    action("End", { ...spec("End", "close_thread", "Nobody can write in it again."), isGrave: true }),
  ];
}
