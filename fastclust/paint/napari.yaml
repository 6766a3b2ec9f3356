name: fastclust
display_name: fastclust
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: fastclust.paint
      title: Paint classes or a cut-out
      python_name: fastclust.paint.panel:Panel
  widgets:
    - command: fastclust.paint
      display_name: Paint
