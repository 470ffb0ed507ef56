-- Edits examples/race.mlir in Neovim, set up by tools/editors/neovim.lua, and checks what its own client then shows.
local function wait_until(what, condition)
  assert(vim.wait(20000, condition, 10), "timed out waiting for " .. what)
end

local function text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, false), "\n")
end

local function go_to(pattern)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. pattern) > 0, pattern)
end

local function ask(method)
  local params = vim.lsp.util.make_position_params(0, "utf-16")
  params.context = method == "references" and { includeDeclaration = true } or nil
  local _, answer = next(assert(vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, 20000)))
  return assert(answer.result, method)
end

local function has_diagnostic(part)
  return function()
    local found = vim.diagnostic.get(0)
    return #found == 1 and found[1].message:find(part, 1, true) ~= nil
  end
end

local function is_clean()
  return #vim.diagnostic.get(0) == 0
end

local function quick_fix()
  vim.lsp.buf.code_action({ apply = true, context = { only = { "quickfix" } } })
  wait_until("the fix", is_clean)
end

local function main()
  vim.cmd("set noswapfile | edit examples/race.mlir")
  wait_until("the race", has_diagnostic("race on the variable"))
  assert(vim.diagnostic.get(0)[1].user_data.lsp.relatedInformation[1].message == "the write is here")
  go_to("%read, %total")
  quick_fix()
  assert(text():find("seq(%added) key(3)", 1, true))

  vim.cmd("%s/ReadVariableOp/ReadVaraibleOp/")
  wait_until("the near name", has_diagnostic("did you mean 'tf.ReadVariableOp'"))
  go_to("%read, %total")
  quick_fix()

  go_to("%hundred)")
  local hover = ask("hover").contents.value
  assert(hover:find("i32[] 100", 1, true), hover)
  vim.lsp.buf.definition()
  wait_until("the definition", function() return vim.fn.line(".") == 9 end)
  go_to("%balance,")
  assert(#ask("references") == 4)
  vim.lsp.buf.rename("konto")
  wait_until("the new name", function() return select(2, text():gsub("%%konto", "")) == 4 end)
  assert(ask("documentSymbol")[1].name == "@deposit")
  go_to("AssignAdd")
  assert(vim.iter(ask("completion")):any(function(item) return item.label == "tf.AssignSubVariableOp" end))

  local tidy = text()
  vim.cmd([[%s/^ \+//]])
  vim.lsp.buf.format({ timeout_ms = 20000 })
  assert(text() == tidy, text())
end

local succeeded, failure = xpcall(main, debug.traceback)
io.stderr:write("\n", succeeded and "Neovim's client passes" or failure, "\n")
vim.cmd(succeeded and "qall!" or "cquit")
