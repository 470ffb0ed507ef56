// flags: --test_init_function=register
!C = !tfrt.chain
!H = !corert.tensorhandle
!OH = !corert.ophandler

func.func @too_early(%ch: !C, %x: !H) -> (!C, !H) {
  %cpu = corert.get_op_handler %ch "cpu"
  %ten = corert.const_dense_tensor dense<10> : tensor<1xi32>
  %less = corert.executeop(%cpu) "tf.Less"(%x, %ten) : 1
  tfrt.return %ch, %less : !C, !H
}

func.func @double(%ch: !C, %x: !H) -> (!C, !H) {
  %cpu = corert.get_op_handler %ch "cpu"
  %y = corert.executeop(%cpu) "tfrt_test.add"(%x, %x) : 1
  tfrt.return %ch, %y : !C, !H
}

func.func @handles() -> i32 {
  %0 = tfrt.new.chain
  %cpu = corert.get_op_handler %0 "cpu"
  %host = corert.get_op_handler %0 "/device:CPU:0"
  %three = corert.executeop(%cpu) "tfrt_test.create_dense_tensor"() {shape = [1], values = [3 : i32]} : 1
  %1, %twelve = corert.while @too_early @double(%0, %three) : (!H) -> (!H)
  %2, %twice = corert.cond %twelve @double @too_early(%1, %twelve) : (!H) -> (!H)
  %negative = corert.executeop(%host) "tf.Neg"(%twice) : 1
  %long = corert.const_dense_tensor dense<0.5> : tensor<17xbf16>
  %listed = corert.create_dense_tensor.f32 {shape = [2], value = [1.0 : f32, 0.25 : f32]}
  %device = tfrt.get_device %0 {device_name = "CPU:0"}
  %moved = corert.transfer_inferred_tensortype %listed, %device
  %3 = "corert.print_tensorhandle"(%twice, %2) : (!H, !C) -> !C
  %4 = "corert.print_tensorhandle"(%negative, %3) : (!H, !C) -> !C
  %5 = "corert.print_tensorhandle"(%long, %4) : (!H, !C) -> !C
  %6 = "corert.print_tensorhandle"(%moved, %5) : (!H, !C) -> !C
  // expected-error @below {{tf.Absent was not supported by NullOpHandler.}}
  // expected-error @+2 {{op_handler not found: gpu}}
  %absent = corert.executeop(%cpu) "tf.Absent"() : 1
  %gpu = corert.get_op_handler %0 "gpu"
  %other = tfrt.get_device %0 {device_name = "CPU:3"} // expected-error-re {{cannot find device CPU:{{[0-9]}}}}
  %index = corert.tensorhandle_to_int32 %twelve
  tfrt.return %index : i32
}

func.func @register() {
  %null = "corert.create_null_op_handler"() : () -> !OH
  %cpu = "corert.create_cpu_op_handler"(%null) : (!OH) -> !OH
  %done = corert.register_op_handler %cpu "cpu"
  tfrt.return
}
