const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const [command, ...args] = workspace.getConfiguration("chainrt").get("command");
  client = new LanguageClient("chainrt", { command, args }, { documentSelector: [{ language: "mlir" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
