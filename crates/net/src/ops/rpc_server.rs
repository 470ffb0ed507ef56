//! Offering a program's functions to TensorFlow's RPC clients. A server lasts as long as its session.

use std::sync::Arc;
use std::time::Duration;

use chainrt_core::Code;
use chainrt_core::tensor::Object;
use chainrt_dialect::limits::MAX_RPC_BYTES;
use chainrt_ops::prelude::*;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::{check_network, check_scalars, reaching, text};
use crate::rpc::{self, Answer, Functions, Gate, Limits, Listener, Method, Methods, Site, TcpPort, Ticket};

pub(super) const KERNELS: &[Entry] = &[entry::<RpcServer>(), entry::<RpcServerRegister>(), entry::<RpcServerStart>()];

const SERVER: Input = Input::of("server", RESOURCE);

struct Server {
    address: String,
    state: Mutex<(IndexMap<String, Registered>, Option<Listener>)>,
}

#[derive(Clone)]
struct Registered {
    description: Method,
    session: Arc<dyn Functions>,
    function: String,
    captured: Vec<Tensor>,
}

impl Methods for IndexMap<String, Registered> {
    fn list(&self) -> Vec<Method> {
        self.values().map(|method| method.description.clone()).collect()
    }

    fn call(&self, method: &str, mut inputs: Vec<Tensor>, _: &Ticket) -> Option<Answer> {
        let Registered { session, function, captured, .. } = self.get(method)?;
        inputs.extend_from_slice(captured);
        let call = session.call(function, inputs);
        Some(Box::pin(async { Ok(call.await?) }))
    }
}

struct RpcServer;

impl Kernel for RpcServer {
    const DEF: KernelDef = KernelDef::stateful("tf.RpcServer", "A handle to the session's server for `HOST:PORT`.")
        .effect(Effect::FlowOrdered)
        .inputs(&[Input::of("server_address", DTypes::STRING)]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args)?;
        scalar_type(DType::Resource)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        check_network(cx)?;
        let address = text(args.fact(0))?;
        let create = || Server { address: address.clone(), state: Mutex::default() };
        scalar_result(
            cx,
            Object::new(cx.resources.get_or_create(&ByteString::default(), &address.as_str().into(), create)),
        )
    }
}

struct RpcServerRegister {
    function: String,
    /// The specs of the inputs and of the outputs. The function's signature stands in for one that is empty.
    specs: [ByteString; 2],
}

impl Kernel for RpcServerRegister {
    const DEF: KernelDef = reaching(
        "tf.RpcServerRegister",
        "Offers the function `f`, which takes a call's tensors and then the captured ones.",
    )
    .inputs(&[SERVER, Input::of("method_name", DTypes::STRING), Input::of("captured_inputs", DTypes::ANY).list()])
    .outputs(&[])
    .locality(Locality::FirstOperand);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        let spec = |name| attrs.get_or(name, ByteString::default());
        Ok(Self { function: attrs.get("f")?, specs: [spec("input_specs")?, spec("output_specs")?] })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(&args[..2]).map(|()| List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let Some(session) = cx.resources.all::<Arc<dyn Functions>>().pop().map(|found| Arc::clone(&*found.2)) else {
            bail!("it needs a program, whose function `f` names")
        };
        let name = text(args.fact(1))?;
        let signature = session.signature(&self.function)?;
        let captured: Vec<Tensor> = args.iter().skip(2).cloned().map(Tensor::into_owned).collect::<Result<_, _>>()?;
        ensure!(
            captured.len() <= signature.inputs().len(),
            "@{signature} cannot take {} captured inputs",
            captured.len()
        );
        let mut description = Method::describing(&name, &signature, captured.len());
        for (spec, stated) in [&mut description.input_specs, &mut description.output_specs].into_iter().zip(&self.specs)
        {
            *spec = if stated.is_empty() { std::mem::take(spec) } else { stated.to_vec() };
        }
        let (methods, listener) = &mut *resource::<Server>(&args[0], "an RPC server")?.state.lock();
        if listener.is_some() {
            const TOO_LATE: &str = "All methods must be registered before starting the server. Method registration \
                                    after starting the server is not supported.";
            return Err(KernelError::new(TOO_LATE).with_code(Code::FailedPrecondition));
        }
        ensure!(!methods.contains_key(&name), "{name} is already registered.");
        methods.insert(name, Registered { description, session, function: self.function.clone(), captured });
        Ok(List::default())
    }
}

struct RpcServerStart;

impl Kernel for RpcServerStart {
    const DEF: KernelDef =
        reaching("tf.RpcServerStart", "Begins to listen, unless it does already.").inputs(&[SERVER]).outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args).map(|()| List::default())
    }

    fn cpu(&self, _: &Context<'_>, args: Args<'_>) -> Tensors {
        /// How long the calls that are in progress get to finish when the session ends.
        const GRACE: Duration = Duration::from_secs(1);
        let Server { address, state } = resource(&args[0], "an RPC server")?;
        if let (methods, listener @ None) = &mut *state.lock() {
            let message_bytes = MAX_RPC_BYTES;
            let tensor_bytes = MAX_RPC_BYTES;
            let queue_bytes = MAX_RPC_BYTES.saturating_mul(4);
            let limits = Limits { message_bytes, tensor_bytes, queue_bytes, timeout: None, ..Limits::default() };
            let gate = Gate::new(limits, None, None);
            let router = rpc::routes(&gate, Arc::new(methods.clone()));
            let site = Site { router, gate, tls: None, grace: GRACE, max_connection_age: None };
            *listener = Some(Listener::start(TcpPort::bind(address, address)?, site)?);
        }
        Ok(List::default())
    }
}
