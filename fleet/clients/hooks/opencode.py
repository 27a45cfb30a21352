"""The plug-in through which OpenCode, which has no command hooks, calls the hook."""

SOURCE = r"""// Written by `tallyboard install`. It passes OpenCode's events to `tallyboard hook opencode`.
import { spawn } from "node:child_process";

const settings = {/* settings */};

// Whatever goes wrong, the answer is at most a warning, and the agent works on.
function run(input) {
  return new Promise((resolve) => {
    const [program, ...words] = settings.command;
    const options = { cwd: input.cwd, stdio: ["pipe", "pipe", "ignore"] };
    const child = spawn(program, words, options);
    const chunks = [];
    const timer = setTimeout(() => child.kill("SIGKILL"), settings.timeoutMs);
    const finish = () => {
      clearTimeout(timer);
      try {
        resolve(JSON.parse(Buffer.concat(chunks).toString()) ?? {});
      } catch {
        resolve({});
      }
    };
    const gone = () => {
      clearTimeout(timer);
      resolve({ warning: settings.gone });
    };
    // A shell ends with 126 or 127 if it cannot start the program.
    child.on("error", gone).on("close", (status) => ([126, 127].includes(status) ? gone() : finish()));
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.stdin.on("error", () => {}).end(JSON.stringify(input));
  }).catch(() => ({}));
}

export const Tallyboard = async ({ client, directory }) => {
  // A helper's session has a parent.
  const parents = new Map();
  // Sessions whose turn failed or was interrupted. A reminder would start them again.
  const halted = new Set();

  // Hooks that have not answered yet.
  const running = new Set();
  let isEnding = false;

  const tell = (name, id, more = {}) => {
    let root = id;
    while (parents.has(root)) root = parents.get(root);
    const helper = root === id ? undefined : id;
    const told = run({ hook_event_name: name, session_id: root, agent_id: helper, cwd: directory, ...more });
    running.add(told);
    return told.finally(() => running.delete(told));
  };

  return {
    // `opencode run` exits as soon as it is idle, and the last hook has yet to report what was used.
    dispose: async () => {
      isEnding = true;
      await Promise.all(running);
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      halted.delete(sessionID);
      const { context } = await tell(parents.has(sessionID) ? "helper.message" : "chat.message", sessionID);
      if (!context) return;
      // Parts are ordered by id, so this one follows the prompt.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}t`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text: context, synthetic: true });
    },

    "tool.execute.before": async ({ tool, sessionID }, { args }) => {
      if (!new RegExp(settings.edits).test(tool)) return;
      const edit = { tool_name: tool, tool_input: args };
      const { deny, warning } = await tell("tool.execute.before", sessionID, edit);
      if (deny) throw new Error(deny);
      if (!warning) return;
      try {
        await client.tui.showToast({ body: { message: warning, variant: "warning" } });
      } catch {
        console.error(warning);
      }
    },

    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (!result) return;
      const { context } = await tell("tool.execute.after", sessionID, { tool_name: tool, tool_input: args });
      if (!context) return;
      // An MCP tool's result is still in that protocol's form.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: context });
      else result.output = `${result.output ?? ""}\n\n${context}`;
    },

    event: async ({ event: { type, properties } }) => {
      const id = properties?.sessionID;
      if (type === "session.created" || type === "session.updated") {
        if (properties.info?.parentID) parents.set(properties.info.id, properties.info.parentID);
      } else if (type === "session.error") {
        halted.add(id);
      } else if (type === "session.compacted") {
        await tell(type, id);
      } else if (type === "session.idle" && parents.has(id)) {
        await tell("helper.idle", id);
      } else if (type === "session.idle") {
        const isHalted = halted.has(id);
        const { resume } = await tell(type, id, isHalted ? { status: "error" } : {});
        if (!resume || isHalted || isEnding) return;
        const body = { parts: [{ type: "text", text: resume, synthetic: true }] };
        await client.session.promptAsync({ path: { id }, body }).catch(() => {});
      }
    },
  };
};
"""
