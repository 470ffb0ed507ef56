//! Pictures of a function: its ops, the data and chains between them, their devices, transfers and races.

mod build;
mod dot;
mod figure;
mod fold;
mod layout;
mod svg;

use chainrt_core::error::Result;

use self::figure::Figure;
use crate::program::fetch::function_named;
use crate::{LintOptions, Module};

/// What [`Module::draw`] shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DrawOptions {
    /// Beyond this many boxes, ops whose names begin alike are folded into one. The default is 60.
    pub max_nodes: usize,
    /// The ops whose names contain one of these are never folded.
    pub unfolded: Vec<String>,
    /// The kernels and the default device. If races are allowed there, they are not marked.
    pub assumptions: LintOptions,
}

impl Default for DrawOptions {
    fn default() -> Self {
        Self { max_nodes: 60, unfolded: Vec::new(), assumptions: LintOptions::default() }
    }
}

/// A picture of one function, and of the bodies of its loops, branches and calls.
#[derive(Debug)]
pub struct Drawing(Vec<Figure>);

impl Drawing {
    /// The picture in DOT, Graphviz's language.
    pub fn to_dot(&self) -> String {
        dot::write(&self.0)
    }

    /// The picture as SVG, laid out without Graphviz. This fails for many thousands of boxes or crossings.
    pub fn to_svg(&self) -> Result<String> {
        svg::write(&self.0)
    }
}

impl Module {
    /// Draws a function: chains are dashed, devices coloured, and transfers and races marked.
    ///
    /// ```
    /// use chainrt::{DrawOptions, Module, ParseOptions};
    ///
    /// let module = Module::read("examples/race.mlir", &ParseOptions::default())?;
    /// assert!(module.draw("deposit", &DrawOptions::default())?.to_svg()?.contains("race on"));
    /// # Ok::<(), chainrt::Error>(())
    /// ```
    pub fn draw(&self, function: &str, options: &DrawOptions) -> Result<Drawing> {
        let function = function_named(&self.ir, function)?;
        build::figures(&self.ir, function, options).map(Drawing)
    }
}
