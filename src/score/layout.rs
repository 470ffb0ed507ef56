//! Matching the columns of a file to what an entry needs.

use foldhash::HashMap;

use super::ScoreOptions;
use crate::kernel::Dim;
use crate::{DType, Error, Parameter, Program, Result, Signature};

/// An input of the entry, or a feature of the `tf.Example` that is its input.
pub(super) struct Field {
    pub name: String,
    pub dtype: DType,
    /// The shape of one record's value, if that is known.
    pub dims: Option<Vec<Dim>>,
    pub is_optional: bool,
}

pub(super) struct Needs<'a> {
    pub entry: &'a Signature,
    pub inputs: Vec<Field>,
    /// The only input that is required, if it takes strings.
    pub input_of_bytes: Option<usize>,
    /// What is parsed out of that input.
    pub features: Vec<Field>,
    pub options: &'a ScoreOptions,
}

/// The columns of a file that fill each field, and those that are kept.
pub(super) struct Layout<'a> {
    pub needs: &'a Needs<'a>,
    pub names: Vec<String>,
    /// Whether the fields are the features. Otherwise they are the inputs.
    pub makes_examples: bool,
    /// An optional field may have none.
    pub columns: Vec<Vec<usize>>,
    pub kept: Vec<usize>,
}

/// Whether the first axis of an input counts records. Otherwise one record has the whole input.
pub(super) fn has_row_axis(input: &Parameter) -> bool {
    input.ty().and_then(|ty| ty.dims()).is_none_or(|dims| dims.first().is_some_and(|first| first.may_be(1)))
}

/// People vary the letter case of a name, and what stands between its words.
pub(super) fn folded(name: &str) -> String {
    name.to_lowercase()
        .split([' ', '\t', '\u{a0}', '_', '-'])
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

impl<'a> Needs<'a> {
    pub fn of(program: &Program, entry: &'a Signature, options: &'a ScoreOptions) -> Result<Self> {
        let field = |input: &Parameter| {
            let name = input.name().to_owned();
            let ty = input.ty().ok_or_else(|| Error::Invalid(format!("the input {name:?} needs a `chainrt.type`")))?;
            let dims = ty.dims().map(|dims| dims[usize::from(has_row_axis(input))..].to_vec());
            Ok(Field { name, dtype: ty.dtype(), dims, is_optional: input.is_optional() })
        };
        let inputs = entry.inputs().iter().map(field).collect::<Result<Vec<_>>>()?;
        if inputs.is_empty() {
            return Err(Error::Invalid(format!("@{entry} has no input for a record to fill")));
        }
        let required: Vec<usize> =
            (0..inputs.len()).filter(|&at| inputs.len() == 1 || !inputs[at].is_optional).collect();
        let input_of_bytes =
            required.first().copied().filter(|&at| required.len() == 1 && inputs[at].dtype == DType::String);
        let features = if input_of_bytes.is_some() { program.example_features(entry)? } else { Vec::new() };
        let features: Vec<Field> =
            features.into_iter().map(|(name, dtype)| Field { name, dtype, dims: None, is_optional: true }).collect();
        let is_known = |name: &String| inputs.iter().chain(&features).any(|field| field.name == *name);
        if let Some((name, _)) = options.columns.iter().find(|(name, _)| !is_known(name)) {
            return Err(Error::Invalid(format!("columns are given for {name:?}, but the entry is {entry}")));
        }
        Ok(Self { entry, inputs, input_of_bytes, features, options })
    }

    /// The layout of records that are one string each, followed by the kept columns.
    pub fn layout_of_bytes(&self, kept: usize) -> Result<Layout<'_>, String> {
        let Some(only) = self.input_of_bytes else {
            return Err(format!(
                "its records are bytes, which need one input of strings, but the entry is {}",
                self.entry
            ));
        };
        let columns = (0..self.inputs.len()).map(|at| if at == only { vec![0] } else { Vec::new() }).collect();
        let names = vec![self.inputs[only].name.clone(); 1 + kept];
        Ok(Layout { needs: self, names, makes_examples: false, columns, kept: (1..=kept).collect() })
    }

    /// The error says what the columns lack.
    pub fn layout(&self, names: Vec<String>) -> Result<Layout<'_>, String> {
        let header = Header::new(&names);
        let of = |fields: &[Field]| {
            fields.iter().map(|field| self.columns_of(field, &header)).collect::<Result<Vec<_>, _>>()
        };
        let features = of(&self.features)?;
        let makes_examples = features.iter().any(|columns| !columns.is_empty());
        let columns = if makes_examples { features } else { of(&self.inputs)? };
        if columns.iter().all(Vec::is_empty) {
            return Err(self.lack(&self.inputs[0]));
        }
        let kept = self.options.keep.iter().map(|name| header.require(name)).collect::<Result<_, _>>()?;
        Ok(Layout { needs: self, names, makes_examples, columns, kept })
    }

    fn columns_of(&self, field: &Field, header: &Header<'_>) -> Result<Vec<usize>, String> {
        if let Some((_, names)) = self.options.columns.iter().find(|(name, _)| *name == field.name) {
            return names.iter().map(|name| header.require(name)).collect();
        }
        if let Some(whole) = header.find(&field.name)? {
            return Ok(vec![whole]);
        }
        // The elements of a list may have a column each, numbered from 0 or from 1.
        for (before, after) in [("_", ""), ("", ""), ("[", "]"), (".", "")] {
            let find = |number: usize| header.find(&format!("{}{before}{number}{after}", field.name));
            let first = usize::from(find(0)?.is_none());
            let parts = (first..).map_while(|number| find(number).transpose()).collect::<Result<Vec<_>, _>>()?;
            if parts.len() > 1 || (first == 0 && !parts.is_empty()) {
                return Ok(parts);
            }
        }
        if field.is_optional { Ok(Vec::new()) } else { Err(self.lack(field)) }
    }

    fn lack(&self, Field { name, .. }: &Field) -> String {
        if self.features.is_empty() {
            let parts = format!("\"{name}_0\", \"{name}_1\" and so on");
            return format!("there is no column {name:?}, nor {parts}; name others with --columns {name}=A,B");
        }
        let names: Vec<_> = self.features.iter().map(|feature| &feature.name).collect();
        format!("there is no column for any of the features {names:?}")
    }
}

impl Layout<'_> {
    pub fn fields(&self) -> &[Field] {
        if self.makes_examples { &self.needs.features } else { &self.needs.inputs }
    }
}

/// The names of columns, by their folded forms.
pub(super) struct Header<'a> {
    names: &'a [String],
    columns: HashMap<String, Vec<usize>>,
}

impl<'a> Header<'a> {
    fn new(names: &'a [String]) -> Self {
        let mut columns = HashMap::<_, Vec<_>>::default();
        names.iter().enumerate().for_each(|(at, name)| columns.entry(folded(name)).or_default().push(at));
        Self { names, columns }
    }

    /// An exact name comes before one that only folds to it.
    fn find(&self, name: &str) -> Result<Option<usize>, String> {
        let Some(alike) = self.columns.get(&folded(name)) else { return Ok(None) };
        let exact: Vec<usize> = alike.iter().copied().filter(|&at| self.names[at].trim() == name).collect();
        match (&exact[..], &alike[..]) {
            ([only], _) | (_, [only]) => Ok(Some(*only)),
            _ => Err(format!("the columns {} and {} are both named {name:?}", alike[0] + 1, alike[1] + 1)),
        }
    }

    fn require(&self, name: &str) -> Result<usize, String> {
        self.find(name)?.ok_or_else(|| format!("there is no column {name:?}"))
    }
}
