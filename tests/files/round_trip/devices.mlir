func.func @on_devices(%a: tensor<f32>, %b: tensor<f32>, %shared: tensor<i32>) -> tensor<f32> {
  %r:4 = tf_device.replicate(%shared as %s: tensor<i32>, [%a, %b] as %x: tensor<f32>) {n = 2 : i32} {
    %y = "tf_device.launch"() <{device = "CPU:0"}> ({
      tf_device.return %x : tensor<f32>
    }) : () -> tensor<f32>
    tf_device.return {note} %y, %s : tensor<f32>, tensor<i32>
  }
  tf_device.replicate {n = 3 : i32} {
  }
  tf_device.send %a "key" "/job:worker" {note} : tensor<f32>
  %got = tf_device.receive "key" "/job:chief" : tensor<f32>
  %far = tf_device.remote_run "/job:worker" @on_devices(%got) : (tensor<f32>) -> tensor<f32>
  return %r#1 : tensor<f32>
}

func.func @timed(%n: i32) -> !tfrt.chain {
  %done = tfrt_test.benchmark "add"(%n : i32) max_count = 10, duration_secs = 1 {
    %sum = tfrt.add.i32 %n, %n
    tfrt.return %sum : i32
  }
  tfrt.return %done : !tfrt.chain
}
