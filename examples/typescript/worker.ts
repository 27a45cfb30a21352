// Claims one task and releases it. To make the types: npx openapi-typescript $URL/openapi.json -o board.d.ts
import createClient from "openapi-fetch";
import type { paths } from "./board.js";

export async function doOneTask(url: string, token: string): Promise<string> {
  const board = createClient<paths>({ baseUrl: url, headers: { Authorization: `Bearer ${token}` } });

  const claim = await board.POST("/v1/tools/claim_task", { body: { ttl_s: 60 } });
  if (claim.error) throw new Error(claim.error.message);
  if (!claim.data.ok) return claim.data.drained ? "drained" : claim.data.error;

  const { id, fence, title } = claim.data.task;
  const release = await board.POST("/v1/tools/release_task", {
    body: { id, fence, outcome: "done", digest: `Did "${title}" in TypeScript.` },
  });
  if (release.error) throw new Error(release.error.message);
  return release.data.ok ? release.data.state : release.data.error;
}
