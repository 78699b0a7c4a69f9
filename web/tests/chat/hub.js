// The models of chat_models.py, on disk and on a stand-in for the Hugging Face Hub.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createReadStream, existsSync, mkdtempSync, rmSync, statSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const SMOLLM2 = join(import.meta.dirname, "../../../build/smollm2");
/** What the scripted models with a byte-level tokenizer say, and in how many tokens with the last. */
export const [SCRIPT, SCRIPT_TOKENS] = ["Hi there, 😀é!", 14];
export const tokenOf = (character) => 3 + character.charCodeAt(0);

export class Hub {
  folder = mkdtempSync(join(tmpdir(), "kiln-chat-"));
  /** The paths that were asked for, and those whose files were sent whole. */
  requests = [];
  downloads = [];
  /**
   * "offline", a status for all files, "page" for a site that sends one for any file that it lacks, "silent" for a
   * server that never answers, or "stalled" for one that sends only half of each ONNX file.
   */
  fault;
  /** The responses that a fault holds up, until their client gives up. */
  hanging = new Set();
  onRequest = () => {};
  #server = createServer((request, response) => this.#answer(request, response));

  /** `withSmolLM2` adds that model, and a random one with its tokenizer. */
  static async start({ withSmolLM2 = false } = {}) {
    assert.ok(!withSmolLM2 || existsSync(SMOLLM2), "this test needs `make build/smollm2`");
    const hub = new Hub();
    execFileSync("python", [
      join(import.meta.dirname, "chat_models.py"),
      hub.folder,
      ...(withSmolLM2 ? [SMOLLM2] : []),
    ]);
    if (withSmolLM2) symlinkSync(SMOLLM2, hub.at("SmolLM2-135M-Instruct"));
    await once(hub.#server.listen(0, "127.0.0.1"), "listening");
    return hub;
  }

  get url() {
    return `http://127.0.0.1:${this.#server.address().port}`;
  }

  at(...path) {
    return join(this.folder, ...path);
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
    rmSync(this.folder, { recursive: true });
  }

  /** Serves a folder as /NAME/, and as any owner's repository in any revision. */
  #answer(request, response) {
    this.requests.push(request.url);
    this.onRequest(request.url);
    if (this.fault === "offline") return response.destroy();
    if (this.fault === "silent") return this.#hang(response);
    response.setHeader("Access-Control-Allow-Origin", "*");
    response.setHeader("Access-Control-Expose-Headers", "ETag, Accept-Ranges, Content-Range");
    if (typeof this.fault === "number") return response.writeHead(this.fault).end();
    const path = request.url.replace(/^\/[^/]+(\/[^/]+)\/resolve\/[^/]+/, "$1");
    const status = statSync(this.at(path), { throwIfNoEntry: false });
    if (!status && this.fault !== "page") return response.writeHead(404).end();
    if (!status) return response.writeHead(200, { "Content-Type": "text/html" }).end("<!doctype html>");
    const range = /^bytes=(\d+)-(\d+)$/.exec(request.headers.range);
    const [start, end] = [Number(range?.[1] ?? 0), Math.min(range?.[2] ?? Infinity, status.size - 1)];
    if (range) response.setHeader("Content-Range", `bytes ${start}-${end}/${status.size}`);
    else this.downloads.push(path);
    const headers = { ETag: `"${status.mtimeMs}"`, "Accept-Ranges": "bytes", "Content-Length": end + 1 - start };
    response.writeHead(range ? 206 : 200, headers);
    const stalls = this.fault === "stalled" && path.endsWith(".onnx") && end > start;
    if (stalls) this.#hang(response);
    createReadStream(this.at(path), { start, end: stalls ? (start + end) >> 1 : end }).pipe(response, { end: !stalls });
  }

  #hang(response) {
    this.hanging.add(response.on("close", () => this.hanging.delete(response)));
  }
}
