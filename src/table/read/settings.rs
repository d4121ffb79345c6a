//! The settings that the reader has in both of its modes.

/// Builder methods for a type that has the fields `wanted` and `hints`.
macro_rules! shared_settings {
    () => {
        /// Names the target's column.
        #[must_use]
        pub fn with_target(mut self, column: impl Into<String>) -> Self {
            self.wanted.target = Some(column.into());
            self
        }

        /// Leaves out columns, such as identifiers or free text.
        #[must_use]
        pub fn ignoring(mut self, columns: impl IntoIterator<Item: Into<String>>) -> Self {
            self.wanted.ignored = columns.into_iter().map(Into::into).collect();
            self
        }

        /// Names a column of [sample weights](crate::Dataset::with_weights).
        #[must_use]
        pub fn with_weights(mut self, column: impl Into<String>) -> Self {
            self.wanted.weights = Some(column.into());
            self
        }

        /// Names a column of [offsets](crate::Dataset::with_offsets), which is then no feature.
        #[must_use]
        pub fn with_offset(mut self, column: impl Into<String>) -> Self {
            let name = column.into();
            self.wanted.offset =
                Some($crate::table::syntax::OffsetColumn { name, is_exposure: false });
            self
        }

        /// Like [`with_offset`](Self::with_offset), for a column of numbers whose logarithms
        /// are the offsets. An exposure is how long, or over how much, each row's events were counted.
        /// A row with no exposure counts for nothing.
        #[must_use]
        pub fn with_exposure(mut self, column: impl Into<String>) -> Self {
            let name = column.into();
            self.wanted.offset =
                Some($crate::table::syntax::OffsetColumn { name, is_exposure: true });
            self
        }

        /// Says whether there is a header, where names that look like numbers make that unclear.
        #[must_use]
        pub fn with_header(mut self, header: bool) -> Self {
            self.hints.header = Some(header);
            self
        }

        /// Says that the comma in `1,234` is a decimal mark.
        #[must_use]
        pub fn with_decimal_comma(mut self) -> Self {
            self.hints.decimal_mark = Some($crate::table::syntax::Mark::Comma);
            self
        }

        /// Says that the point in `1.200` is a decimal mark.
        #[must_use]
        pub fn with_decimal_point(mut self) -> Self {
            self.hints.decimal_mark = Some($crate::table::syntax::Mark::Point);
            self
        }
    };
}

pub(super) use shared_settings;
