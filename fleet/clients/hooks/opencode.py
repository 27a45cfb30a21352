"""The plug-in through which OpenCode, which has no command hooks, calls the hook."""

SOURCE = r"""
// Each costs a waiting process.
const MOST_WATCHED = 8;
const NO_LONGER_IDLE = /^session\.(execution\.started|deleted|archived|moved|revert\.staged)$/;

// What both versions of OpenCode need. `addMail` must start no turn.
function connect(directory, addMail) {
  // A helper's session has a parent.
  const parents = new Map();
  // Hooks that have not answered yet.
  const running = new Set();
  // How to stop waiting for each idle session's mail, the oldest first.
  const watches = new Map();

  const tell = (name, id, more = {}, signal = undefined) => {
    let root = id;
    while (parents.has(root)) root = parents.get(root);
    const helper = root === id ? undefined : id;
    const input = { hook_event_name: name, session_id: root, agent_id: helper, cwd: directory, ...more };
    const told = run(input, signal);
    running.add(told);
    return told.finally(() => running.delete(told));
  };
  const unwatch = (id) => {
    watches.get(id)?.();
    watches.delete(id);
  };
  const board = {
    parents,
    tell,
    unwatch,
    isEnding: false,
    watch(id) {
      if (board.isEnding || watches.has(id)) return;
      const ask = (name, signal) => tell(name, id, {}, signal);
      watches.set(id, watchMail(ask, (text) => addMail(id, text)));
      if (watches.size > MOST_WATCHED) unwatch(watches.keys().next().value);
    },
    prompted(id) {
      unwatch(id);
      return tell(parents.has(id) ? "helper.message" : "chat.message", id);
    },
    // Throws to refuse an edit. A call of the board gets its session's name. Gives any warning.
    async before(id, call) {
      if (!new RegExp(settings.edits).test(call.tool_name)) return undefined;
      const { deny, warning, agent } = await tell("tool.execute.before", id, call);
      if (deny) throw new Error(deny);
      if (agent && call.tool_input) call.tool_input.agent ||= agent;
      return warning;
    },
    // `opencode run` exits as soon as it is idle, and the last hook has yet to report what was used.
    async end() {
      board.isEnding = true;
      for (const id of [...watches.keys()]) unwatch(id);
      await Promise.all(running);
    },
  };
  return board;
}

async function version1({ client, directory }) {
  // Sessions whose turn failed or was interrupted. A reminder would start them again.
  const halted = new Set();
  // Sessions with messages undone. A new message would drop those for good.
  const reverted = new Set();
  // The latest user message of each session.
  const latest = new Map();
  // Texts that we are adding, which come back as prompts.
  const own = new Set();

  const remember = (id, message) => {
    if (message.agent && !(latest.get(id)?.id > message.id)) latest.set(id, message);
  };
  // A message that names no agent moves its session to the default one, which may edit files.
  const add = async (method, id, text, more = {}) => {
    const { agent, model, variant = model?.variant, system } = latest.get(id);
    const body = { agent, model, variant, system, parts: [{ type: "text", text, synthetic: true }], ...more };
    own.add(text);
    await client.session[method]({ path: { id }, body }).catch(() => own.delete(text));
  };
  const toast = async (message, variant) => {
    try {
      await client.tui.showToast({ body: { message, variant } });
    } catch {
      if (variant === "warning") console.error(message);
    }
  };
  const board = connect(directory, async (id, text) => {
    await add("prompt", id, text, { noReply: true });
    await toast("Tallyboard: new mail goes to the agent with your next prompt.", "info");
  });
  const { parents, tell } = board;

  const idle = async (id) => {
    const [isHalted, last] = [halted.has(id), latest.get(id)];
    const { resume } = await tell("session.idle", id, isHalted || !last ? { status: "error" } : {});
    if (!last || board.isEnding || reverted.has(id)) return;
    if (resume && !isHalted) await add("promptAsync", id, resume);
    else if (latest.get(id).id === last.id) board.watch(id);
  };

  return {
    dispose: board.end,

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.TALLYBOARD_CONVERSATION = sessionID;
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (own.delete(parts[0]?.text)) return;
      halted.delete(sessionID);
      remember(sessionID, message);
      const { context } = await board.prompted(sessionID);
      if (!context) return;
      // Parts are ordered by id, so this one follows the prompt.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}t`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text: context, synthetic: true });
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const call = { tool_name: tool, tool_input: args, tool_use_id: callID };
      const warning = await board.before(sessionID, call);
      if (warning) await toast(warning, "warning");
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (!result) return;
      const call = { tool_name: tool, tool_input: args, tool_use_id: callID };
      const { context } = await tell("tool.execute.after", sessionID, call);
      if (!context) return;
      // An MCP tool's result is still in that protocol's form.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: context });
      else result.output = `${result.output ?? ""}\n\n${context}`;
    },

    event: async ({ event: { type, properties } }) => {
      const [id, info] = [properties?.sessionID, properties?.info];
      if (type === "session.created" || type === "session.updated") {
        if (info?.parentID) parents.set(info.id, info.parentID);
        if (info?.revert) reverted.add(info.id);
        else reverted.delete(info?.id);
        if (info?.revert) board.unwatch(info.id);
      } else if (type === "session.deleted") {
        board.unwatch(info?.id);
      } else if (type === "session.status" && properties.status?.type === "busy") {
        board.unwatch(id);
      } else if (type === "message.updated" && info?.role === "user") {
        // OpenCode writes some itself, as when a plan is approved.
        remember(info.sessionID, info);
      } else if (type === "session.error") {
        halted.add(id);
      } else if (type === "session.compacted") {
        await tell(type, id);
      } else if (type === "session.idle") {
        await (parents.has(id) ? tell("helper.idle", id) : idle(id));
      }
    },
  };
}

async function version2(ctx) {
  // Late releases of version 1 call this too, with a context that has no hooks.
  if (!ctx.session?.hook || !ctx.tool?.hook) return undefined;
  // It keeps the session's agent. Without `resume` it waits for the next request to the model.
  const add = async (sessionID, text, resume = false) => {
    if (!text) return;
    await ctx.session.synthetic({ sessionID, text, resume, description: "Tallyboard" }).catch(() => {});
  };
  const board = connect(ctx.location.directory, add);
  const { parents, tell } = board;
  // Events come for the sessions of other projects too.
  const known = new Set();
  const meet = async (id) => {
    if (known.has(id)) return;
    const { parentID } = await ctx.session.get({ sessionID: id }).catch(() => ({}));
    if (parentID) parents.set(id, parentID);
    known.add(id);
  };
  const callOf = ({ tool, input, id }) => ({ tool_name: tool, tool_input: input, tool_use_id: id });
  let hasWarned = false;

  await ctx.session.hook("prompt", async ({ sessionID }) => {
    await meet(sessionID);
    await add(sessionID, (await board.prompted(sessionID)).context);
  });
  await ctx.tool.hook("execute.before", async (event) => {
    await meet(event.sessionID);
    const warning = await board.before(event.sessionID, callOf(event));
    if (!warning || hasWarned) return;
    hasWarned = true;
    await add(event.sessionID, `Tell the user this: ${warning}`);
  });
  // Not in the tool's result, which only a script sees if a script made the call.
  await ctx.tool.hook("execute.after", async (event) => {
    await add(event.sessionID, (await tell("tool.execute.after", event.sessionID, callOf(event))).context);
  });
  await ctx.session.hook("experimental.idle", async ({ sessionID, background }) => {
    if (parents.has(sessionID) || background?.length) return;
    await add(sessionID, (await tell("session.idle", sessionID)).resume, true);
  });

  const ending = new AbortController();
  (async () => {
    for await (const { type, data } of ctx.event.subscribe({ signal: ending.signal })) {
      const id = data?.sessionID;
      if (!known.has(id)) continue;
      if (NO_LONGER_IDLE.test(type)) board.unwatch(id);
      else if (type === "session.compaction.ended") await tell("session.compacted", id);
      else if (!/^session\.execution\.(succeeded|failed|interrupted)$/.test(type)) continue;
      else if (parents.has(id)) await tell("helper.idle", id);
      else board.watch(id);
    }
  })().catch(() => {});
  return () => {
    ending.abort();
    return board.end();
  };
}

export default { id: "tallyboard", server: version1, setup: version2 };
"""
