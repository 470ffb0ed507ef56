//! The encodings of VHLO's attributes and types, each read as its counterpart in StableHLO.

use chainrt_dialect::{AttrData, DYNAMIC, FloatKind, Signedness, Type, TypeData};

use super::{Cursor, Decoded, Reader};

impl<'b> Reader<'b> {
    pub(super) fn vhlo_attribute(&mut self, code: u64, data: &mut Cursor<'b>) -> Decoded<AttrData> {
        let opaque = |text: String| AttrData::Dialect { text: text.into(), ty: None };
        let mut case =
            |kind: &str, cases: &[&str]| Ok(opaque(format!("stablehlo<{kind} {}>", data.pick(cases, kind)?)));
        Ok(match code {
            3 => case("comparison_direction", &["EQ", "NE", "GE", "GT", "LE", "LT"])?,
            4 => case("comparison_type", &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"])?,
            7 => case("fft_type", &["FFT", "IFFT", "RFFT", "IRFFT"])?,
            11 => case("precision", &["DEFAULT", "HIGH", "HIGHEST"])?,
            12 => case("rng_algorithm", &["DEFAULT", "THREE_FRY", "PHILOX"])?,
            13 => case("rng_distribution", &["INVALID", "UNIFORM", "NORMAL"])?,
            16 => case("transpose", &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])?,
            1 => AttrData::Array(self.list(data, Self::attribute)?.into()),
            2 => AttrData::Integer { value: (data.varint()? != 0).into(), ty: Type::I1 },
            5 => AttrData::Integer { value: data.pick(&[0, 1, 2, 3, 4], "API version")?, ty: Type::I32 },
            6 => self.dictionary(data)?,
            8 | 9 => self.number(data)?,
            10 => opaque(format!(
                "stablehlo.output_operand_alias<output_tuple_indices = {:?}, operand_index = {}, \
                 operand_tuple_indices = {:?}>",
                data.list(Cursor::signed)?,
                data.signed()?,
                data.list(Cursor::signed)?
            )),
            14 => AttrData::String { value: self.string(data)?, ty: None },
            15 => self.dense(data)?,
            17 => AttrData::Type(self.ty(data)?),
            18 => {
                let spell = |&bound: &i64| if bound == DYNAMIC { "?".to_owned() } else { bound.to_string() };
                let bounds: Vec<String> = data.list(Cursor::signed)?.iter().map(spell).collect();
                opaque(format!("stablehlo.bounds<{}>", bounds.join(", ")))
            }
            // Accuracies and meshes change nothing here, so they are read as absent.
            19..=25 => AttrData::Type(Type::NONE),
            _ => return data.fail(format!("the VHLO attribute of code {code} is unknown")),
        })
    }

    pub(super) fn vhlo_type(&mut self, code: u64, data: &mut Cursor<'b>) -> Decoded<Type> {
        use FloatKind::*;
        let signed = |width| TypeData::Integer { width, signedness: Signedness::Signless };
        let unsigned = |width| TypeData::Integer { width, signedness: Signedness::Unsigned };
        let ty = match code {
            0 => signed(1),
            1 => self.complex_type(data)?,
            2..=7 => TypeData::Float([BF16, F16, F32, F64, F8E4M3FN, F8E5M2][code as usize - 2]),
            8 => self.function_type(data)?,
            9 => TypeData::Index,
            10..=14 => signed(4 << (code - 10)),
            15..=19 => unsigned(4 << (code - 15)),
            20 | 21 => self.tensor_type(data, code == 21)?,
            22 => TypeData::Dialect("stablehlo.token".into()),
            23 => TypeData::Tuple(self.list(data, Self::ty)?.into()),
            24 | 30 => return data.fail("it has quantised types, which are not supported"),
            25 => TypeData::Tensor { shape: None, element: self.ty(data)?, encoding: None },
            27..=29 => TypeData::Float([F8E4M3FNUZ, F8E5M2FNUZ, F8E4M3B11FNUZ][code as usize - 27]),
            31 => signed(2),
            32 => unsigned(2),
            33 => TypeData::None,
            34..=40 => {
                TypeData::Float([TF32, F8E4M3, F8E3M4, F4E2M1FN, F6E2M3FN, F6E3M2FN, F8E8M0FNU][code as usize - 34])
            }
            26 | 41 | 42 => {
                return data.fail("it has the type of a witness, a buffer or a future, which is not supported");
            }
            _ => return data.fail(format!("the VHLO type of code {code} is unknown")),
        };
        Ok(self.module.intern_type(ty))
    }
}
