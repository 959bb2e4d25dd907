// Starts `ods lsp` for the workspace. The server does all the work.
const { existsSync } = require("node:fs");
const { delimiter, dirname, join, resolve } = require("node:path");
const { commands, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

function start() {
  const settings = workspace.getConfiguration("ods");
  const cwd = workspace.workspaceFolders[0].uri.fsPath;
  const inVenv = join(cwd, ".venv", "bin", "ods");
  const named = settings.get("program") || (existsSync(inVenv) ? inVenv : "ods");
  const command = named.includes("/") ? resolve(cwd, named) : named;
  // The virtualenv isn't active here, and dbt is usually beside ods.
  const folders = command.includes("/") ? [dirname(command)] : [];
  const env = { ...process.env, PATH: [...folders, process.env.PATH].join(delimiter) };
  client = new LanguageClient(
    "ods",
    "ODS",
    { command, args: ["lsp", ...settings.get("arguments")], options: { cwd, env } },
    // By pattern, since other extensions give dbt's SQL a language of their own.
    { documentSelector: [{ scheme: "file", pattern: "**/*.{sql,yml,yaml}" }] },
  );
  return client.start();
}

async function stop() {
  if (client?.needsStop()) await client.stop();
}

exports.activate = (context) => {
  const restart = () => stop().then(start);
  context.subscriptions.push(
    commands.registerCommand("ods.restart", restart),
    workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("ods") && restart()),
  );
  return start();
};
exports.deactivate = stop;
