//! Calling the methods of a TensorFlow RPC server.

use std::sync::Arc;
use std::time::Duration;

use chainrt_core::tensor::Object;
use chainrt_core::{Code, Error};
use chainrt_ops::prelude::*;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;

use super::{check_network, check_scalars, reaching, text, unranked};
use crate::{reactor, rpc};

pub(super) const KERNELS: &[Entry] = &[
    entry::<DeleteRpcFutureResource>(),
    waiting_entry::<RpcCall>(),
    waiting_entry::<RpcCheckStatus>(),
    waiting_entry::<RpcClient>(),
    waiting_entry::<RpcGetValue>(),
];

const TIMEOUT: Input = Input::index("timeout_in_ms");
const FUTURE: Input = Input::of("status_or", RESOURCE);

type Reply = KernelResult<Vec<Tensor>>;

struct Client {
    /// A session has one for each address.
    connection: Arc<rpc::Client>,
    timeout: Option<Duration>,
}

/// What a future is a handle to. It is empty once it is deleted.
struct Pending {
    reply: Mutex<Option<watch::Receiver<Option<Reply>>>>,
}

impl Pending {
    fn of(handle: &Tensor) -> KernelResult<&Self> {
        resource(handle, "the future of an RPC")
    }

    fn deleted() -> KernelError {
        KernelError::new("Future resource no longer exists. It was deleted before this op.").with_code(Code::NotFound)
    }

    fn wait(&self, read: impl FnOnce(Reply) -> Reply + Send + 'static) -> KernelResult<Wait> {
        let mut receiver = self.reply.lock().clone().ok_or_else(Self::deleted)?;
        Ok(Wait::on(async move {
            let reply = receiver.wait_for(Option::is_some).await.ok().and_then(|reply| reply.clone());
            read(reply.unwrap_or_else(|| Err(Error::Cancelled.into())))
        }))
    }
}

/// One that is not positive is none.
fn timeout(operand: Fact<'_>) -> KernelResult<Option<Duration>> {
    Ok(u64::try_from(operand.int()?).ok().filter(|&millis| millis > 0).map(Duration::from_millis))
}

/// The values of a wait are made on the host.
fn on_device(cx: &Context<'_>, values: &[Tensor]) -> Tensors {
    values.iter().map(|value| cx.fetch(value)).collect()
}

fn scalars<const N: usize>(dtypes: [DType; N]) -> Types {
    Ok(dtypes.map(|dtype| TensorType::new(dtype, [])).into())
}

struct RpcClient {
    lists_methods: bool,
}

impl WaitingKernel for RpcClient {
    const DEF: KernelDef =
        KernelDef::stateful("tf.RpcClient", "A client of the server at `HOST:PORT`, and on request its methods.")
            .effect(Effect::FlowOrdered)
            .inputs(&[Input::of("server_address", DTypes::STRING), TIMEOUT])
            .outputs(&[Output::one("client"), Output::one("method_specs")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { lists_methods: attrs.get_or("list_registered_methods", false)? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args)?;
        let specs = TensorType::new(DType::String, self.lists_methods.then_some(Dim::UNKNOWN));
        Ok([TensorType::new(DType::Resource, []), specs].into())
    }

    fn start(&self, cx: &Context<'_>, args: Args<'_>, _: &CancellationToken) -> KernelResult<Wait> {
        check_network(cx)?;
        let address = text(args.fact(0))?;
        let timeout = timeout(args.fact(1))?;
        let new = rpc::Client::new(&address)?;
        let connection = cx.resources.get_or_create(&ByteString::default(), &address.as_str().into(), || new);
        let handle = cx.scalar(Object::new(Arc::new(Client { connection: Arc::clone(&connection), timeout })))?;
        if !self.lists_methods {
            return Ok(Wait::Over(vec![handle, Tensor::scalar(ByteString::default())]));
        }
        Ok(Wait::on(async move {
            let specs: Vec<ByteString> =
                connection.list(timeout).await?.iter().map(|it| it.encode_to_vec().into()).collect();
            Ok(vec![handle, Tensor::new(&[specs.len()], &specs)?])
        }))
    }
}

struct RpcCall;

impl WaitingKernel for RpcCall {
    const DEF: KernelDef = reaching("tf.RpcCall", "Sends a call, and at once gives its future.")
        .inputs(&[
            Input::of("client", RESOURCE),
            Input::of("method_name", DTypes::STRING),
            Input::of("args", DTypes::ANY).list().steering(),
            TIMEOUT,
        ])
        .outputs(&[Output::one("future"), Output::one("deleter")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(&[args[0], args[1], args[args.len() - 1]])?;
        let sent = &args[2..args.len() - 1];
        if let Some(handle) = sent.iter().find(|arg| matches!(arg.dtype(), DType::Resource | DType::Variant)) {
            bail!("{handle} cannot be sent");
        }
        scalars([DType::Resource, DType::Variant])
    }

    fn start(&self, cx: &Context<'_>, args: Args<'_>, abandonment: &CancellationToken) -> KernelResult<Wait> {
        let client = resource::<Client>(&args[0], "an RPC client")?;
        let method = text(args.fact(1))?;
        let connection = Arc::clone(&client.connection);
        let timeout = timeout(args.fact(args.len() - 1))?.or(client.timeout);
        let inputs = (2..args.len() - 1).map(|index| args[index].clone().into_owned()).collect::<Result<_, _>>()?;
        let (sender, receiver) = watch::channel(None);
        let abandonment = abandonment.clone();
        // The call goes on even if its future is dropped, as in TensorFlow.
        reactor::handle()?.spawn(async move {
            sender.send_replace(abandonment.run_until_cancelled(connection.call(method, inputs, timeout)).await);
        });
        let future = cx.scalar(Object::new(Arc::new(Pending { reply: Mutex::new(Some(receiver)) })))?;
        Ok(Wait::Over(vec![future, cx.output(1)?]))
    }
}

struct RpcCheckStatus;

impl WaitingKernel for RpcCheckStatus {
    const DEF: KernelDef =
        reaching("tf.RpcCheckStatus", "Waits for a call, and gives its status: 0 and \"\" for success.")
            .inputs(&[FUTURE])
            .outputs(&[Output::one("error_code"), Output::one("error")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args).and_then(|()| scalars([DType::I64, DType::String]))
    }

    fn start(&self, _: &Context<'_>, args: Args<'_>, _: &CancellationToken) -> KernelResult<Wait> {
        Pending::of(&args[0])?.wait(|reply| {
            let (code, message) =
                reply.map_or_else(|error| (error.code() as i64, error.to_string()), |_| (0, String::new()));
            Ok(vec![Tensor::scalar(code), Tensor::scalar(ByteString::from(&*message))])
        })
    }

    fn finish(&self, cx: &Context<'_>, values: Vec<Tensor>) -> Tensors {
        on_device(cx, &values)
    }
}

struct RpcGetValue(Vec<DType>);

impl WaitingKernel for RpcGetValue {
    const DEF: KernelDef =
        reaching("tf.RpcGetValue", "Waits for a call, and gives its results or fails with its status.")
            .inputs(&[FUTURE])
            .outputs(&[Output::list("output", "Tout")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        attrs.get_or("Tout", Vec::new()).map(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args).and_then(|()| unranked(&self.0))
    }

    fn start(&self, _: &Context<'_>, args: Args<'_>, _: &CancellationToken) -> KernelResult<Wait> {
        Pending::of(&args[0])?.wait(|reply| reply)
    }

    fn finish(&self, cx: &Context<'_>, values: Vec<Tensor>) -> Tensors {
        ensure!(
            self.0.len() == values.len(),
            "Incorrect number of output types specified.{} {}",
            self.0.len(),
            values.len()
        );
        for (index, (value, &dtype)) in values.iter().zip(&self.0).enumerate() {
            ensure!(value.dtype() == dtype, "result {index} of the call is {}, but Tout says {dtype}", value.dtype());
        }
        on_device(cx, &values)
    }
}

struct DeleteRpcFutureResource;

impl Kernel for DeleteRpcFutureResource {
    const DEF: KernelDef =
        reaching("tf.DeleteRpcFutureResource", "Lets go of a call's results. Dropping the future does that too.")
            .inputs(&[Input::of("handle", RESOURCE), Input::of("deleter", DTypes::of(&[DType::Variant]))])
            .outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_scalars(args).map(|()| List::default())
    }

    fn cpu(&self, _: &Context<'_>, args: Args<'_>) -> Tensors {
        Pending::of(&args[0])?.reply.lock().take().map(|_| List::default()).ok_or_else(Pending::deleted)
    }
}
