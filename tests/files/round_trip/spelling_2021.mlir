!H = !corert.tensorhandle

func private @branch(!tfrt.chain, i32) -> (!tfrt.chain, i32)
func private @body(i32) -> (i32, i1)
func private @batched(!tfrt.chain, !H) -> (!tfrt.chain, !H)

func @old(%ch: !tfrt.chain, %p: i1, %x: i32, %h: !H) {
  %a = tfrt.while %p @body(%x) : (i32) -> (i32)
  %c, %b = tfrt.case %a [@branch, @branch] (%ch, %a) : (i32) -> (i32)
  %d, %r = tfrt_fallback_async.batch_function(%c) @batched (%h) {max_batch_size = 2} : 1
  tfrt.return
}
