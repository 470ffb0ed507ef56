// Every kind of builtin type and attribute, blocks, locations and resources.
"t.a"() {a = dense<true> : tensor<200xi1>,
  b = dense<"0x0102030405060708090A0B0C0D0E"> : tensor<110xi1>,
  c = dense<[1,2,-3]> : tensor<3xi4>,
  d = 255 : i8,
  e = 1.0e40 : f32,
  f = 0x7FC00000 : f32,
  g = [1.0, 0x7FF0000000000000 : f64, 1, 1 : i32, 1:si64],
  h = dense<> : tensor<0x3xf32>,
  i = dense<[[],[]]> : tensor<2x0xi32>,
  j = array<i1: true, false>,
  k = array<f32>,
  l = dense<(1.0, 2.0)> : tensor<2xcomplex<f32>>,
  m = "a\n\"\\\t" : i32,
  n = @"a b"::@c,
  o = #foo<"x">,
  p = #foo.bar<a, [b->c]> : i32,
  q = !foo<bar>,
  r = !foo<"bar">,
  s = memref<2x?xf32, strided<[?, 1], offset: 0>, 0>,
  t = memref<2xf32, affine_map<(d0) -> (d0)>, 1 : i32>,
  u = vector<[4]x2xf32>,
  v = sparse<[[0,1]], [2.0]> : tensor<2x2xf32>,
  w = distinct[5]<1 : i32>,
  x = loc("a":1:2 to 3:4),
  y = loc(fused<"m">["a", "b"(unknown), callsite("c":1 at "d":1:2 to :5)]),
  z = affine_set<(a)[b] : (a - b >= 0,
  a == 2)>,
  "a b",
  zz = affine_map<(i, j)[n] -> (2 * i + n - 1, j floordiv 2, -j, (i + j) mod 3, i - 2 * j, 1 + 2)>,
  t1 = tensor<2xf32, "enc">,
  t2 = () -> (() -> i32),
  t3 = dense<1.5> : tensor<0xf32>,
  t4 = dense<["a","a"]> : tensor<2x!foo.s>,
  t5=dense_resource<blob> : tensor<2xi8>,
  t6 = 123456789.0 : f32,
  t7 = 1.0e10 : f64,
  t8 = 0.1234567891 : f64,
  t9 = -1 : si1,
  u1 = 1: ui1,
  u2 = distinct[7]<>,
  u3 = 3 : index,
  u4 = dense<"0x01"> : tensor<2x!foo.s>,
  u5 = dense<-1> : tensor<i1>,
  u6=sparse<> : tensor<2xf32>,
  u7 = dense_resource<__elided__> : tensor<1xf32>} : () -> ()
"t.b"() ({
^a(%x: i32 loc("x")):
  "t.br"()[^b, ^c] : () -> ()
^b:
  "t.br"()[^c] <1> : () -> ()
^c:
  "t.br"()[^c] <{}> : () -> ()
^d:
  "t.r"() ({}, {^bb0: }) : () -> ()
}) : () -> ()
func.func private @g(i32 {a.b}) -> (i32 {a.c = 1})
func.func @f(%a: i32 {a.b} loc("q")) -> (i32) attributes {x, no_inline} { %0 = call @g(%a) : (i32) -> i32
 return %0 : i32 }
{-# dialect_resources: { builtin: { blob: "0x040000000102", unused: "0x0100000001" } }, external_resources: { e: { b: true, s: "str", "k k": "0x0100000003" } } #-}
