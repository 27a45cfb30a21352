"""What OpenCode's plug-in and Pi's extension share: calling the hook, and waiting for mail."""

SOURCE = r"""import { spawn } from "node:child_process";

const settings = {/* settings */};
const RETRY_MS = 30_000;

// Whatever goes wrong, the answer is at most a warning, and the agent works on.
// With a signal, the hook may take any time, and does not keep the client from exiting.
function run(input, signal) {
  return new Promise((resolve) => {
    const [program, ...words] = settings.command;
    const child = spawn(program, words, { cwd: input.cwd, stdio: ["pipe", "pipe", "ignore"] });
    const chunks = [];
    const kill = () => child.kill("SIGKILL");
    const timer = signal ? undefined : setTimeout(kill, settings.timeoutMs);
    const finish = (hasStarted) => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", kill);
      try {
        const answer = hasStarted ? JSON.parse(Buffer.concat(chunks).toString()) : { warning: settings.gone };
        resolve(answer ?? {});
      } catch {
        resolve({});
      }
    };
    // A shell ends with 126 or 127 if it cannot start the program.
    child.on("error", () => finish(false)).on("close", (status) => finish(![126, 127].includes(status)));
    child.stdout.on("data", (chunk) => chunks.push(chunk));
    child.stdin.on("error", () => {}).end(JSON.stringify(input));
    signal?.addEventListener("abort", kill);
    if (signal) for (const handle of [child, child.stdout]) handle.unref?.();
  }).catch(() => ({}));
}

// Gives an idle conversation's mail to `deliver`, in order, until the function that it returns is called.
// Waiting takes nothing, so it can end at any moment. What has been taken is always delivered.
function watchMail(tell, deliver) {
  const ending = new AbortController();
  (async () => {
    while (!ending.signal.aborted) {
      const { context: hasCome } = await tell("mail.wait", ending.signal);
      if (ending.signal.aborted) return;
      const { context } = hasCome ? await tell("mail.take") : {};
      if (context) await deliver(context);
      else await new Promise((resolve) => setTimeout(resolve, hasCome ? 1000 : RETRY_MS).unref?.());
    }
  })().catch(() => {});
  return () => ending.abort();
}
"""
