//! The pest grammars, and the words for what they expected.

#[derive(pest_derive::Parser)]
#[grammar = "mlir.pest"]
#[grammar = "dialects.pest"]
#[grammar = "tensorflow.pest"]
#[grammar = "stablehlo.pest"]
pub(super) struct Grammar;

pub(super) type Pair<'s> = pest::iterators::Pair<'s, Rule>;
pub(super) type Pairs<'s> = pest::iterators::Pairs<'s, Rule>;

/// `expected A, B or C`, from the rules that were tried at the furthest position.
pub(super) fn expectation(tried: &[Rule]) -> String {
    const TYPE: &str = "a type";
    let has = |rule| tried.contains(&rule);
    let mut words: Vec<&str> = Vec::new();
    for &rule in tried {
        let word = match rule {
            Rule::l_paren => "'('",
            Rule::r_paren => "')'",
            Rule::l_bracket => "'['",
            Rule::r_bracket => "']'",
            Rule::r_brace => "'}'",
            Rule::r_angle => "'>'",
            Rule::colon => "':'",
            Rule::comma => "','",
            Rule::equals => "'='",
            Rule::arrow => "'->'",
            Rule::metadata_end => "'#-}'",
            _ if has(Rule::dense) || has(Rule::literal) => "an attribute value",
            _ if has(Rule::unknown_place) => "a location",
            _ if has(Rule::custom_name) => "an operation name",
            Rule::key_keyword => "'key(N)'",
            Rule::cost_keyword => "'cost(N)'",
            Rule::num_args_keyword => "'num_args(N)'",
            Rule::device_keyword => "'device(\"NAME\")'",
            Rule::to_keyword => "'to'",
            Rule::fixed_keyword => "'fixed'",
            Rule::of_keyword => "'of'",
            Rule::as_keyword => "'as'",
            Rule::replicas => "'['",
            Rule::frame_keyword => "'frame'",
            Rule::dim_numbers_keyword => "'dim_numbers'",
            Rule::window_keyword => "'window'",
            Rule::across_keyword => "'across dimensions'",
            Rule::init_keyword => "'init'",
            Rule::reducer_keyword => "'reducer'",
            Rule::cond_keyword => "'cond'",
            Rule::do_keyword => "'do'",
            Rule::hlo_word | Rule::hlo_setting => "a name",
            Rule::hlo_list | Rule::convolution_layouts => "'['",
            Rule::wrapped_op => "an op in the generic form",
            Rule::region_follows => "'{' to begin a region",
            Rule::dictionary | Rule::resources => "'{'",
            Rule::value | Rule::result_name => "an SSA value",
            Rule::argument => "an argument",
            Rule::block_name => "a block name",
            Rule::symbol_name | Rule::symbol => "a symbol name",
            Rule::key | Rule::resource | Rule::alias_name | Rule::affine_name => "a name",
            Rule::string => "a string",
            Rule::op_name => "the op's name in quotes",
            Rule::count => "the number of results",
            Rule::number | Rule::integer | Rule::stride => "a number",
            Rule::affine_sum | Rule::affine_product | Rule::negation | Rule::constraint => "an affine expression",
            Rule::comparison => "'>=', '<=' or '=='",
            Rule::type_list if !has(Rule::scalar_type) => "'(' to begin a list of types",
            Rule::scalar_type | Rule::bare_type_list | Rule::function_results => TYPE,
            _ => continue,
        };
        if !words.contains(&word) {
            words.push(word);
        }
    }
    match words.as_slice() {
        [] => "unexpected text".to_owned(),
        [only] => format!("expected {only}"),
        [most @ .., last] => format!("expected {} or {last}", most.join(", ")),
    }
}
