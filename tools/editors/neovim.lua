-- Neovim 0.11 or later. Put these lines in init.lua.
vim.filetype.add({ extension = { mlir = "mlir" } })
vim.lsp.config("chainrt", { cmd = { "chainrt", "lsp" }, filetypes = { "mlir" } })
vim.lsp.enable("chainrt")
