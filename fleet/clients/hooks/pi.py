"""Pi's extension. It calls the hook, and offers the tools of a `tallyboard mcp`, since older Pis lack MCP."""

SOURCE = r"""
const START_MS = 60_000;

// One MCP server, on standard input and output.
function serve(cwd) {
  const [program, ...words] = settings.server;
  const child = spawn(program, words, { cwd });
  const waiting = new Map();
  let [lastId, unread, complaint] = [0, "", ""];
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  child.stdin.on("error", () => {});
  child.stderr.setEncoding("utf8").on("data", (text) => (complaint = (complaint + text).slice(-500)));
  child.stdout.setEncoding("utf8").on("data", (text) => {
    const lines = (unread + text).split("\n");
    unread = lines.pop();
    for (const line of lines) {
      try {
        const reply = JSON.parse(line);
        waiting.get(reply.id)?.(reply);
      } catch {
        complaint = line.slice(-500);
      }
    }
  });
  const ended = new Promise((resolve) => child.on("error", resolve).on("exit", resolve)).then((cause) => {
    server.hasEnded = true;
    const message = `\`tallyboard mcp\` has ended (${complaint.trim() || cause}). Run \`tallyboard doctor\`.`;
    for (const settle of waiting.values()) settle({ error: { message } });
  });
  const server = {
    hasEnded: false,
    ask: (method, params, signal) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const id = ++lastId;
        // Or a claim that nobody waits for would take the next task.
        const cancel = () => {
          send({ method: "notifications/cancelled", params: { requestId: id } });
          waiting.get(id)({ error: { message: "The call of Tallyboard was cancelled." } });
        };
        waiting.set(id, ({ result, error }) => {
          waiting.delete(id);
          signal?.removeEventListener("abort", cancel);
          if (error) reject(new Error(error.message));
          else resolve(result);
        });
        signal?.addEventListener("abort", cancel);
        send({ id, method, params });
      }),
    stop: () => (child.kill(), ended),
  };
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "pi", version: "1" } };
  server.ready = server.ask("initialize", hello, AbortSignal.timeout(START_MS)).then(
    (greeting) => (send({ method: "notifications/initialized" }), greeting),
    (error) => (child.kill(), Promise.reject(error)),
  );
  return server;
}

export default function tallyboard(pi) {
  let server;
  let unwatch = () => {};
  // False in a project where Tallyboard is not installed, and after the session's end.
  let isOn = false;
  let isIdle = true;
  // Mail starts a turn only after a run that ended by itself: not after Escape, or an error.
  let mayWake = false;
  // The hook's own arguments are read early: a context is no use once its session has been replaced.
  let about = {};

  const tell = (name, more = {}, signal = undefined) =>
    isOn ? run({ hook_event_name: name, ...about, ...more }, signal) : Promise.resolve({});
  const message = (content) => ({ customType: "tallyboard", content, display: true });
  const followUp = (text) => pi.sendMessage(message(text), { deliverAs: "followUp", triggerTurn: mayWake });
  const warn = (ctx, text) => (ctx.hasUI ? ctx.ui.notify(text, "warning") : console.error(text));
  const working = () => {
    isIdle = false;
    unwatch();
  };

  const call = async (name, given, signal) => {
    if (server.hasEnded) server = serve(about.cwd);
    await server.ready;
    const params = { name, arguments: given, _meta: { threadId: about.session_id } };
    const { content, isError } = await server.ask("tools/call", params, signal);
    if (isError) throw new Error(content[0].text);
    return { content, details: {} };
  };

  pi.on("session_start", async ({ reason }, ctx) => {
    await server?.stop();
    // Pi has one conversation at a time, so a new one goes on with the name and the claims of the last.
    const source = ["new", "fork"].includes(reason) ? "clear" : undefined;
    about = { session_id: ctx.sessionManager.getSessionId(), cwd: ctx.cwd, source };
    [server, isOn] = [serve(ctx.cwd), true];
    try {
      const { instructions } = await server.ready;
      const { tools } = await server.ask("tools/list", {}, AbortSignal.timeout(START_MS));
      isOn = tools.length > 0;
      if (!isOn) await server.stop();
      for (const { name, description, inputSchema, annotations } of tools) {
        pi.registerTool({
          name: `tallyboard_${name}`,
          label: `Tallyboard ${name}`,
          description,
          annotations,
          parameters: inputSchema,
          promptGuidelines: name === "join" ? [`The tools tallyboard_*: ${instructions}`] : [],
          execute: (_id, given, signal) => call(name, given, signal),
        });
      }
    } catch (error) {
      warn(ctx, `Tallyboard has no tools here. ${error.message}`);
    }
  });

  pi.on("session_shutdown", async () => {
    isOn = false;
    unwatch();
    await server?.stop();
  });

  pi.on("before_agent_start", async () => {
    working();
    const { context } = await tell("before_agent_start");
    return context ? { message: { ...message(context), display: false } } : undefined;
  });
  pi.on("agent_start", working);

  // Either may have taken the brief out of the context.
  for (const name of ["session_compact", "session_tree"]) {
    pi.on(name, async () => void (await tell("session_compact")));
  }

  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    if (!new RegExp(settings.edits).test(toolName)) return undefined;
    // As Pi reads a path.
    const given = String(input?.path ?? "").replace(/^@/, "");
    const path = given.startsWith("file://") ? (await import("node:url")).fileURLToPath(given) : given;
    const { deny, warning } = await tell("tool_call", { tool_name: toolName, tool_input: { path } });
    if (warning) warn(ctx, warning);
    return deny ? { block: true, reason: deny } : undefined;
  });

  pi.on("tool_result", async ({ toolName, input, content, parentToolCallId }, ctx) => {
    // Only a script sees the result of a script's call, and nobody may see that of an interrupted one.
    if (parentToolCallId || ctx.signal?.aborted) return undefined;
    const { context } = await tell("tool_result", { tool_name: toolName, tool_input: input });
    return context ? { content: [...content, { type: "text", text: context }] } : undefined;
  });

  pi.on("agent_end", async ({ messages }) => {
    const reason = messages.findLast((one) => one.role === "assistant")?.stopReason;
    [isIdle, mayWake] = [true, !["aborted", "error"].includes(reason)];
    const { context: mail } = mayWake ? await tell("mail.take") : {};
    const text = mail ?? (await tell("agent_end", mayWake ? {} : { status: "aborted" })).resume;
    if (!isOn) return;
    if (text) followUp(text);
    unwatch();
    if (isIdle && !text) unwatch = watchMail((name, signal) => tell(name, {}, signal), followUp);
  });
}
"""
